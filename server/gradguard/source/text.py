"""Source text and places in it."""

from __future__ import annotations

import ast
import contextlib
import symtable
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from gradguard.source.dialects import explain_syntax_error

MAX_SIZE = 5_000_000  # bytes of a script, characters of a notebook's code
TOO_LARGE = f"more than {MAX_SIZE // 1_000_000} MB of code, which is gradguard's limit"
NOT_TEXT = "holds null bytes, so it is binary or UTF-16; Python source must be saved as UTF-8"


@dataclass(frozen=True, order=True)
class Place:
    """A span. Lines and columns start at 1, columns count code points, and the end is exclusive."""

    path: Path
    line: int
    column: int
    end_line: int
    end_column: int


class SourceError(Exception):
    """A file that cannot be analysed. The message names the cause, not the file."""

    def __init__(self, message: str, line: int = 1, column: int = 1, *, syntax: bool = False) -> None:
        super().__init__(message)
        self.message, self.line, self.column, self.syntax = message, line, column, syntax


def parse_python(text: str) -> ast.Module:
    """Raises SourceError."""
    if len(text) > MAX_SIZE:
        raise SourceError(TOO_LARGE)
    if "\0" in text:
        raise SourceError(NOT_TEXT, syntax=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if sys.version_info < (3, 11) and len(text) > 20_000:
                # There, ast.parse overflows the C stack on a deep tree, while symtable checks the depth.
                with contextlib.suppress(SyntaxError):
                    symtable.symtable(text, "<source>", "exec")
            return ast.parse(text)
    except SyntaxError as error:
        lines = text.split("\n")
        line = min(error.lineno or 1, len(lines))
        column = max(1, min(error.offset or 1, len(lines[line - 1]) + 1))
        raise SourceError(explain_syntax_error(error.msg, lines[line - 1]), line, column, syntax=True) from None
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise SourceError("holds half of a surrogate pair, which is not valid Unicode", line, syntax=True) from None
    except (RecursionError, MemoryError):
        raise SourceError("nested too deeply, or too large, for Python's parser") from None


def parses(text: str) -> bool:
    try:
        parse_python(text)
    except SourceError:
        return False
    return True


class Source:
    """One file's Python text, with "\\n" line ends. A notebook's is its code cells, joined."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines: a form feed does not end a line of Python.
        return self.text.split("\n")

    def parse(self) -> ast.Module:
        """Raises SourceError. The last few trees are remembered, so do not change one."""
        return _parse_remembering(self)

    def describe_line(self, line: int) -> str:
        """A line as the user counts it, for messages."""
        return f"line {line}"

    def place(self, node: ast.expr | ast.stmt | ast.keyword | ast.arg) -> Place:
        end_line = node.end_lineno or node.lineno
        start, end = self._column(node.lineno, node.col_offset), self._column(end_line, node.end_col_offset or 0)
        return Place(self.path, node.lineno, start, end_line, end)

    def code(self, place: Place) -> str:
        lines = self.lines[place.line - 1 : place.end_line]
        lines[-1] = lines[-1][: place.end_column - 1]
        lines[0] = lines[0][place.column - 1 :]
        return "\n".join(lines)

    def _column(self, line: int, utf8_offset: int) -> int:
        text = self.lines[line - 1]
        return 1 + (utf8_offset if text.isascii() else len(text.encode()[:utf8_offset].decode()))


@lru_cache(maxsize=4)
def _parse_remembering(source: Source) -> ast.Module:
    return parse_python(source.text)
