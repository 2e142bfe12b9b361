"""Reads scripts and notebooks."""

from __future__ import annotations

import json
from importlib.util import decode_source
from pathlib import Path
from typing import Any, BinaryIO

from gradguard.source.cells import script
from gradguard.source.notebooks import Notebook
from gradguard.source.text import MAX_SIZE, NOT_TEXT, TOO_LARGE, Source, SourceError


def read_source(path: Path) -> Source:
    """A script or a notebook. Raises SourceError."""
    try:
        with path.open("rb") as stream:
            return read_stream(path, stream)
    except OSError as error:
        raise SourceError(f"cannot be read: {error.strerror}") from None


def read_stream(path: Path, stream: BinaryIO) -> Source:
    """The same, for bytes that stand for the file at `path`."""
    if path.suffix == ".ipynb":
        return _notebook(path, stream)
    data = stream.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise SourceError(TOO_LARGE)
    if b"\0" in data:
        raise SourceError(NOT_TEXT, syntax=True)
    data = unix_line_ends(data)
    try:
        return script(path, decode_source(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"not valid {error.encoding}: save the file as UTF-8, or name its encoding in a `# coding:` line"
        raise SourceError(message, line, syntax=True) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise SourceError(f"cannot be decoded: {error}; save the file as UTF-8", syntax=True) from None


def unix_line_ends(data: bytes) -> bytes:
    """The standard library finds a coding line only among lines that end in LF."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _notebook(path: Path, stream: BinaryIO) -> Notebook:
    try:
        # Editors create a new notebook as an empty file.
        document = json.loads(stream.read() or b'{"cells": []}')
    except (ValueError, RecursionError) as error:
        raise SourceError(f"not a notebook, since it is not valid JSON: {error}", syntax=True) from None
    except MemoryError:
        raise SourceError("too large to fit in memory; clear the notebook's outputs") from None
    if not isinstance(cells := _member(document, "cells"), list):
        raise SourceError("not a notebook of format 4: it has no list of `cells`", syntax=True)
    metadata = _member(document, "metadata")
    language = _member(metadata, "kernelspec", "language") or _member(metadata, "language_info", "name")
    texts = [_code(cell, number, language) for number, cell in enumerate(cells, 1)]
    if sum(map(len, texts)) > MAX_SIZE:
        raise SourceError(TOO_LARGE)
    return Notebook(path, texts, [_member(cell, "execution_count") for cell in cells])


def _code(cell: object, number: int, language: object) -> str:
    kind, source = _member(cell, "cell_type"), _member(cell, "source")
    if kind not in ("code", "markdown", "raw"):
        message = f"malformed notebook: the `cell_type` of cell {number} is not code, markdown or raw"
        raise SourceError(message, syntax=True)
    language = _member(cell, "metadata", "vscode", "languageId") or language or "python"
    if kind != "code" or "python" not in str(language).lower():
        return ""
    if not isinstance(source, str | list) or not all(isinstance(part, str) for part in source):
        raise SourceError(f"malformed notebook: the `source` of cell {number} is not text", syntax=True)
    return "".join(source)


def _member(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
