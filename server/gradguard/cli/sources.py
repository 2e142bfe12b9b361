"""The texts that findings point into, and places as the user counts them."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

from gradguard.cli.terminal import short_path
from gradguard.source.cells import Cells
from gradguard.source.files import read_source, read_stream
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place, Source, SourceError


@dataclass(frozen=True)
class Position:
    """In a notebook, lines are those of the cell. Cells count from 1, Markdown ones included."""

    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        cell = "" if self.cell is None else f"cell {self.cell}:"
        return f"{self.path}:{cell}{self.line}:{self.column}"


class Sources:
    def __init__(self) -> None:
        self._known: dict[Path, Source | SourceError] = {}

    def supply(self, path: Path, data: bytes) -> str:
        """Use these bytes in place of the file's. Gives their Python text, which is empty if they have none."""
        try:
            self._known[path] = source = read_stream(path, io.BytesIO(data))
        except SourceError as error:
            self._known[path] = error
            return ""
        return source.text

    def read(self, path: Path) -> Source:
        """Raises SourceError."""
        if path not in self._known:
            try:
                self._known[path] = read_source(path)
            except SourceError as error:
                self._known[path] = error
        if isinstance(known := self._known[path], SourceError):
            raise known
        return known

    def error(self, path: Path) -> SourceError | None:
        """Why a file that was read or supplied has no text."""
        return known if isinstance(known := self._known.get(path), SourceError) else None

    def position(self, place: Place) -> Position:
        cell = None
        if place.path.suffix == ".ipynb" and isinstance(notebook := self._readable(place.path), Notebook):
            index, place = notebook.locate(place)
            cell = index + 1
        return Position(short_path(place.path), cell, place.line, place.column, place.end_line, place.end_column)

    def line(self, place: Place) -> str | None:
        """The line on which a place starts, as the user wrote it."""
        source = self._readable(place.path)
        if isinstance(source, Cells):
            cell, place = source.locate(place)
            return source.cells[cell].split("\n")[place.line - 1]
        return source.lines[place.line - 1] if source and place.line <= len(source.lines) else None

    def _readable(self, path: Path) -> Source | None:
        try:
            return self.read(path)
        except SourceError:
            return None
