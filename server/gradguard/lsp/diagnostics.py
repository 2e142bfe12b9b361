"""The one store of squiggles, which serves pushed and pulled diagnostics and hovers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from gradguard.lsp.checker import Checked
from gradguard.lsp.documents import Document, Places
from gradguard.lsp.style import Style
from gradguard.lsp.text import Span, Text
from gradguard.rules import worded
from gradguard.rules.finding import Finding, Related
from gradguard.rules.hover import headline
from gradguard.rules.markdown import MarkdownWords, plain_text
from gradguard.rules.related import foremost
from gradguard.source.text import Place

SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}
MOST_ROWS = 3  # of related places in a compact popup, unless more are essential


@dataclass(frozen=True)
class Squiggle:
    finding: Finding
    span: Span
    places: Places
    style: Style

    def diagnostic(self, codec: PositionCodec) -> types.Diagnostic:
        finding, places = self.finding, self.places
        message, parts = self._worded()
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(span.text.uri, span.range(codec)), self._in_cell(part.place, part.message)
            )
            for part in parts
            if (span := places.span(part.place))
        ]
        in_closed_notebook = not places.layouts[finding.place.path].texts
        page = self.style.page(finding.rule) if self.style.links_codes else None
        return types.Diagnostic(
            range=self.span.range(codec),
            message=self._in_cell(finding.place, message) if in_closed_notebook else plain_text(message),
            severity=SEVERITIES[finding.severity],
            code=finding.rule,
            code_description=types.CodeDescription(page) if page else None,
            source="gradguard",
            related_information=related,
        )

    @property
    def position(self) -> tuple[str, int] | Place:
        """The same for two findings at one place, also if they were found in different versions."""
        is_open = self.finding.place.path in self.places.documents
        return (self.span.text.uri, self.span.start) if is_open else self.finding.place

    def link(self, place: Place) -> tuple[str, str]:
        return self.places.link(place, self.finding.place)

    def _in_cell(self, place: Place, markdown: str) -> str:
        cell = self.places.cell_label(place)
        return f"In {cell}: {plain_text(markdown)}" if cell else plain_text(markdown)

    def _worded(self) -> tuple[str, Sequence[Related]]:
        """In Markdown, with the line numbers that the editor shows: those of cells, and of lines that have moved."""
        story, words = self.finding.story, MarkdownWords(self.link)
        if story is None:
            return words.prose(self.finding.message), ()
        finding = worded(story, words)
        if self.style.compact:
            return headline(story, words), foremost(finding.related, MOST_ROWS)
        return finding.message, finding.related


class Store:
    def __init__(self, documents: Mapping[Path, Document], style: Style) -> None:
        self._documents, self._style = documents, style
        # One for each file. While its check goes on, what is left of the earlier ones comes before that.
        self._reports: dict[Path, list[Checked]] = {}

    def put(self, checked: Checked) -> set[Path]:
        """Returns the files whose squiggles may have changed."""
        before = self._reports.pop(checked.path, [])
        if checked.findings or checked.document:
            self._reports[checked.path] = [*_left_of(before, checked), checked]
        return {checked.path} | {finding.place.path for report in (checked, *before) for finding in report.findings}

    def is_current(self, path: Path) -> bool:
        """False for an open file of whose latest version nothing is known yet."""
        reports = self._reports.get(path)
        return path not in self._documents or (reports is not None and reports[-1].document is self._documents[path])

    def is_complete(self, path: Path) -> bool:
        return self.is_current(path) and all(report.outdated is None for report in self._reports.get(path, ()))

    def squiggles(self, path: Path) -> list[Squiggle]:
        # An open file's own report is complete, and newer than what other files' reports say of it.
        sources = [path] if path in self._documents else sorted(self._reports, key=self._documents.__contains__)
        unique: dict[object, Squiggle] = {}
        for source in sources:
            found = [it for report in self._reports.get(source, ()) for it in self._squiggles_of(report, path)]
            # The last one stays. A definition on its own does not take back what a launch has shown.
            found.sort(key=lambda squiggle: SEVERITIES[squiggle.finding.severity].value, reverse=True)
            unique |= {(squiggle.position, squiggle.finding.rule): squiggle for squiggle in found}
        return sorted(unique.values(), key=lambda squiggle: (squiggle.finding.place, squiggle.finding.rule))

    def under(self, path: Path, text: Text, offset: int) -> list[Squiggle]:
        found = ((squiggle, squiggle.span) for squiggle in self.squiggles(path))
        return [squiggle for squiggle, span in found if span.text is text and span.start <= offset < span.end]

    def _squiggles_of(self, checked: Checked, path: Path) -> Iterator[Squiggle]:
        places = Places(checked.layouts, self._documents)
        for finding in checked.findings:
            if finding.place.path == path and (span := places.span(finding.place)):
                yield Squiggle(finding, span, places, self._style)


def _left_of(earlier: list[Checked], now: Checked) -> Iterator[Checked]:
    for report in earlier if now.outdated is not None else ():
        findings = tuple(finding for finding in report.findings if finding.story not in (now.outdated or ()))
        if findings:
            yield replace(report, findings=findings)
