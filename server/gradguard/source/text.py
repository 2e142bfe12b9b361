"""Source text and places in it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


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


class Source:
    """One file's Python text, with "\\n" line ends. A notebook's is its code cells, joined."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines: a form feed does not end a line of Python.
        return self.text.split("\n")

    def parse(self) -> ast.Module:
        """Raises SourceError."""
        try:
            return ast.parse(self.text)
        except SyntaxError as error:
            raise SourceError(error.msg, error.lineno or 1, error.offset or 1, syntax=True) from None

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
