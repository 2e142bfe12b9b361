"""A notebook's cells as one Python text."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradguard.source.magics import blank, without_magics
from gradguard.source.text import Place, Source, SourceError, parse_python

_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")


class Notebook(Source):
    """Cells count from 0 and lines from 1. Pass "" for a cell that is not Python.

    `text` always parses: a cell that does not is left blank there, and is listed in `errors`.
    """

    def __init__(self, path: Path, cells: Sequence[str]) -> None:
        self.cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells] or [""]
        self.errors: list[SourceError] = []  # on lines of the joined text
        self._starts: list[int] = []
        lines: list[str] = []
        for cell in self.cells:
            code = without_magics(cell)
            # IPython accepts a cell that is indented as a whole.
            header = ["if True:"] if _INDENTED.match(code) else []
            try:
                parse_python("\n".join([*header, code]))
            except SourceError as error:
                error.line = len(lines) + max(1, error.line - len(header))
                self.errors.append(error)
                header, code = [], blank(code)
            lines += header
            self._starts.append(len(lines) + 1)
            lines += code.split("\n")
        super().__init__(path, "\n".join(lines) + "\n")

    def to_cell(self, line: int) -> tuple[int, int]:
        """The cell, and the line in it, of a line of the joined text."""
        cell = max(0, bisect_right(self._starts, line) - 1)
        return cell, max(1, line - self._starts[cell] + 1)

    def describe_line(self, line: int) -> str:
        cell, line = self.to_cell(line)
        return f"cell {cell + 1} line {line}"

    def from_cell(self, cell: int, line: int) -> int:
        return self._starts[cell] + line - 1

    def locate(self, place: Place) -> tuple[int, Place]:
        """The cell in which a place starts, and the place in that cell's lines, cut off at the cell's end."""
        cell, line = self.to_cell(place.line)
        lines = self.cells[cell].split("\n")
        end = (line + place.end_line - place.line, place.end_column)
        end_line, end_column = min(end, (len(lines), len(lines[-1]) + 1))
        return cell, replace(place, line=min(line, end_line), end_line=end_line, end_column=end_column)

    def can_edit(self, place: Place, text: str) -> bool:
        """Whether an edit of the joined text can be made in one cell and leaves its magics whole."""
        cell, inside = self.locate(place)
        written = Source(self.path, self.cells[cell])
        if self.code(place) not in (written.code(inside), written.code(inside) + "\n"):
            return False
        on_magic = self.lines[place.line - 1] != written.lines[inside.line - 1]
        return not (on_magic and "\n" in text and place.column > 1)
