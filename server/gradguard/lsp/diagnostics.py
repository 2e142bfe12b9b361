"""The one store of squiggles, which serves pushed and pulled diagnostics and hovers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from gradguard.lsp.checker import Checked
from gradguard.lsp.documents import Document, Places
from gradguard.lsp.text import Span
from gradguard.rules import finding_for
from gradguard.rules.finding import Finding

SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}


@dataclass(frozen=True)
class Squiggle:
    finding: Finding
    span: Span
    places: Places

    def diagnostic(self, codec: PositionCodec) -> types.Diagnostic:
        finding, places = self.finding, self.places
        worded = self._worded()
        related = [
            types.DiagnosticRelatedInformation(types.Location(span.text.uri, span.range(codec)), each.message)
            for each in worded.related
            if (span := places.span(each.place))
        ]
        in_closed_notebook = not places.layouts[finding.place.path].texts
        prefix = f"In {places.label(finding.place, finding.place)}: " if in_closed_notebook else ""
        return types.Diagnostic(
            range=self.span.range(codec),
            message=prefix + worded.message,
            severity=SEVERITIES[finding.severity],
            code=finding.rule,
            source="gradguard",
            related_information=related,
        )

    def _worded(self) -> Finding:
        """With the line numbers that the editor shows: those of cells, and of lines that have moved."""
        finding = self.finding
        if finding.story is None:
            return finding
        return finding_for(finding.story, lambda place: self.places.label(place, finding.place))


def squiggles_of(checked: Checked, path: Path, documents: Mapping[Path, Document]) -> list[Squiggle]:
    places = Places(checked.layouts, documents)
    own = (finding for finding in checked.findings if finding.place.path == path)
    return [Squiggle(finding, span, places) for finding in own if (span := places.span(finding.place))]


class Store:
    def __init__(self, documents: Mapping[Path, Document]) -> None:
        self._documents = documents
        self._reports: dict[Path, Checked] = {}

    def put(self, checked: Checked) -> set[Path]:
        """Returns the files whose squiggles may have changed."""
        before = self._reports.pop(checked.path, None)
        if checked.findings or checked.document:
            self._reports[checked.path] = checked
        findings = checked.findings + (before.findings if before else ())
        return {checked.path} | {finding.place.path for finding in findings}

    def is_current(self, path: Path) -> bool:
        """False for an open file whose latest version is still to be checked."""
        checked = self._reports.get(path)
        return path not in self._documents or (checked is not None and checked.document is self._documents[path])

    def squiggles(self, path: Path) -> list[Squiggle]:
        # An open file's own report is complete, and newer than what other files' reports say of it.
        sources = [path] if path in self._documents else sorted(self._reports, key=self._documents.__contains__)
        unique = {
            (squiggle.finding.place, squiggle.finding.rule): squiggle
            for source in sources
            if source in self._reports
            for squiggle in squiggles_of(self._reports[source], path, self._documents)
        }
        return [unique[key] for key in sorted(unique)]
