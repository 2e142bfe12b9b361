"""Open documents, and the map between the analysis's places and the editor's texts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gradguard.lsp.text import Span, Text
from gradguard.source.cells import Cells
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place, Source

NOT_PYTHON = Text("", None, "")  # stands for a cell of Markdown or of another language


@dataclass(frozen=True, eq=False)
class Document:
    """One version of an open script, or of a notebook with a text for each cell."""

    path: Path
    uri: str
    texts: tuple[Text, ...]
    is_notebook: bool = False
    on_disk: bool = True  # else `path` is made up

    def text(self, uri: str) -> Text | None:
        return next((text for text in self.texts if text.uri == uri), None)


@dataclass(frozen=True)
class Layout:
    """The texts that a file was analysed from. Each is the last version that parsed."""

    uri: str
    source: Source
    texts: tuple[Text, ...]  # none for a notebook that is not open, whose cells have no address

    def span(self, place: Place) -> Span:
        if not self.texts:
            return Span(Text(self.uri, None, ""), 0, 0)
        index, place = self.source.locate(place) if isinstance(self.source, Cells) else (0, place)
        text = self.texts[index]
        start, end = (place.line - 1, place.column - 1), (place.end_line - 1, place.end_column - 1)
        return Span(text, text.offset(*start), text.offset(*end))

    def line_and_column(self, text: Text, offset: int) -> tuple[int, int] | None:
        """None if this is not the version that was analysed."""
        if text not in self.texts:
            return None
        line, column = text.point(offset)
        if isinstance(self.source, Cells):
            return self.source.from_cell(self.texts.index(text), line + 1), column + 1
        return line + 1, column + 1

    def cell(self, place: Place) -> tuple[int, int] | None:
        """The cell and the line in it, both from 1, if this is a notebook."""
        if not isinstance(self.source, Notebook):
            return None
        cell, line = self.source.to_cell(place.line)
        return cell + 1, line

    def can_edit(self, place: Place, text: str) -> bool:
        return bool(self.texts) and (not isinstance(self.source, Cells) or self.source.can_edit(place, text))


@dataclass(frozen=True)
class Places:
    """Where analysed places are now, after any edits that the analysis has not taken in."""

    layouts: Mapping[Path, Layout]
    documents: Mapping[Path, Document]

    def span(self, place: Place) -> Span | None:
        if (layout := self.layouts.get(place.path)) is None:
            return None
        span = layout.span(place)
        if (document := self.documents.get(place.path)) is None:
            return span
        text = document.text(span.text.uri) if document.is_notebook else document.texts[0]
        return span.moved_to(text) if text else None

    def editable(self, place: Place, replacement: str) -> Span | None:
        """An edit is never moved: it was proved on one version only."""
        layout, span = self.layouts.get(place.path), self.span(place)
        if layout is None or span is None or not layout.can_edit(place, replacement):
            return None
        return span if span.text.content == layout.span(place).text.content else None

    def label(self, place: Place, seen_from: Place) -> str:
        layout, span = self.layouts.get(place.path), self.span(place)
        line = span.text.point(span.start)[0] + 1 if span else place.line
        label = f"line {line}"
        if layout and (cell := layout.cell(place)):
            near = place.path == seen_from.path and layout.texts and layout.cell(seen_from)
            label = f"line {line if span and layout.texts else cell[1]}"
            label = label if near and near[0] == cell[0] else f"cell {cell[0]} {label}"
        return label if place.path == seen_from.path else f"{place.path.name} {label}"

    def cell_label(self, place: Place) -> str | None:
        """For a place in a notebook, what its address does not show."""
        layout = self.layouts.get(place.path)
        if layout is None or (cell := layout.cell(place)) is None:
            return None
        return f"cell {cell[0]}" if layout.texts else f"cell {cell[0]} line {cell[1]}"

    def link(self, place: Place, seen_from: Place) -> tuple[str, str]:
        label = self.label(place, seen_from)
        if (span := self.span(place)) is None:
            return label, f"{place.path.as_uri()}#L{place.line}"
        if self.layouts[place.path].cell(place):
            return label, span.text.uri  # a cell's fragment is its identity, so it cannot hold a line
        line, column = span.text.point(span.start)
        return label, f"{span.text.uri}#L{line + 1},{column + 1}"
