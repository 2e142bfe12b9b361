"""A notebook's cells as one Python text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gradguard.source.cells import Cells, header
from gradguard.source.magics import blank, without_magics
from gradguard.source.text import SourceError, parse_python


class Notebook(Cells):
    """Pass "" for a cell that is not Python. `counts` are the numbers that cells got when they last ran.

    `text` always parses: a cell that does not is left blank there, and is listed in `errors`.
    """

    def __init__(self, path: Path, cells: Sequence[str], counts: Sequence[int | None] = ()) -> None:
        cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells] or [""]
        self.counts = counts
        self.errors: list[SourceError] = []  # on lines of the joined text
        starts: list[int] = []
        lines: list[str] = []
        for cell in cells:
            code = without_magics(cell)
            above = header(code)
            try:
                parse_python("\n".join([*above, code]))
            except SourceError as error:
                error.line = len(lines) + max(1, error.line - len(above))
                self.errors.append(error)
                above, code = [], blank(code)
            lines += above
            starts.append(len(lines) + 1)
            lines += code.split("\n")
        super().__init__(path, "\n".join(lines) + "\n", cells, starts)

    def describe_line(self, line: int) -> str:
        cell, line = self.to_cell(line)
        return f"cell {cell + 1} line {line}"
