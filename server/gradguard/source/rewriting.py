"""Carries edits of the analysed text over to a file's real bytes, and keeps every other byte."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shutil
import tempfile
import tokenize
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gradguard.source.cells import Cells
from gradguard.source.files import read_stream, unix_line_ends
from gradguard.source.notebook_json import with_cell_sources
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place, Source, SourceError

Edits = Sequence[tuple[Place, str]]  # what to replace, and with what; they do not overlap
_CHANGED = "it changed while it was being checked"
_LINE_END = re.compile(r"\r\n?|\n")


def rewritten(data: bytes, analysed: Source, edits: Edits) -> bytes:
    """Raises SourceError if the bytes no longer hold the analysed text, or cannot take the edits."""
    source = read_stream(analysed.path, io.BytesIO(data))
    if source.text != analysed.text:
        raise SourceError(_CHANGED)
    if isinstance(source, Notebook):
        return _rewritten_notebook(data, source, edits)
    if isinstance(source, Cells) and not all(source.can_edit(*edit) for edit in edits):
        raise SourceError("a fix would break a magic")
    encoding, _ = tokenize.detect_encoding(io.BytesIO(unix_line_ends(data)).readline)
    text = data.decode(encoding)
    # A few East Asian encodings spell some characters in two ways.
    with contextlib.suppress(UnicodeError):
        if text.encode(encoding) == data:
            return _edited(text, edits).encode(encoding)
    raise SourceError(f"it cannot be written back exactly in {encoding}; save it as UTF-8")


def replace_file(path: Path, before: bytes, after: bytes) -> None:
    """Atomically, through links, keeping the mode. Raises OSError, or SourceError if the file has changed."""
    target = path.resolve()
    # Renaming over a file needs no right to write it, so ask.
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise SourceError("it is read-only")
    descriptor, temporary = tempfile.mkstemp(prefix=".gradguard-", dir=target.parent)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(after)
            stream.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with contextlib.suppress(OSError):
                os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, temporary)
        if target.read_bytes() != before:
            raise SourceError(_CHANGED)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _rewritten_notebook(data: bytes, notebook: Notebook, edits: Edits) -> bytes:
    by_cell = defaultdict(list)
    for place, text in edits:
        cell, inside = notebook.locate(place)
        if not notebook.can_edit(place, text):
            raise SourceError(f"the fix at line {inside.line} of cell {cell + 1} would break a magic or leave its cell")
        by_cell[cell].append((inside, text))
    return with_cell_sources(data, by_cell, lambda cell, source: _edited(source, by_cell[cell]))


def _edited(text: str, edits: Edits) -> str:
    """New lines end as the line on which their edit starts does."""
    ends = list(_LINE_END.finditer(text))
    starts = [0, *(end.end() for end in ends), len(text)]
    pieces, done = [], 0
    for place, new in sorted(edits, key=lambda edit: edit[0]):
        line_end = ends[min(place.line, len(ends)) - 1][0] if ends else "\n"
        pieces += [text[done : starts[place.line - 1] + place.column - 1], new.replace("\n", line_end)]
        done = starts[place.end_line - 1] + place.end_column - 1
    return "".join([*pieces, text[done:]])
