"""Tells the client of new squiggles: by pushing them, or by asking it to pull, never both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradguard.lsp.checker import Checked
from gradguard.lsp.diagnostics import Store
from gradguard.lsp.documents import NOT_PYTHON, Document

Shown = types.PublishDiagnosticsParams


class Publisher:
    def __init__(self, server: LanguageServer, store: Store, documents: Mapping[Path, Document]) -> None:
        self._server, self._store, self._documents = server, store, documents
        self.pulls = False
        self.refreshes = False  # a client that pulls can be asked to do so again
        self._shown: dict[Path, dict[str, Shown]] = {}  # by file, then by the URI of the file or cell

    def receive(self, checked: Checked) -> None:
        if checked.document is not self._documents.get(checked.path):
            return  # a check of the newer version is on its way
        paths = sorted(self._store.put(checked), key=lambda path: path != checked.path)
        changes = [change for path in paths if self._store.is_current(path) for change in self._update(path)]
        if not self.pulls:
            for _, now in changes:
                self._server.text_document_publish_diagnostics(now)
        # A client pulls by itself after an edit, but cannot know that other texts changed too.
        elif self.refreshes and any(now.version in (None, before and before.version) for before, now in changes):
            self._server.workspace_diagnostic_refresh(None)

    def everything(self) -> list[Shown]:
        return [shown for texts in self._shown.values() for shown in texts.values()]

    def of(self, path: Path, uri: str) -> list[types.Diagnostic]:
        shown = self._shown.get(path, {}).get(uri)
        return list(shown.diagnostics) if shown else []

    def _update(self, path: Path) -> Iterator[tuple[Shown | None, Shown]]:
        document, before = self._documents.get(path), self._shown.pop(path, {})
        now = {text.uri: Shown(text.uri, [], text.version) for text in (document.texts if document else ())}
        now.pop(NOT_PYTHON.uri, None)
        for squiggle in self._store.squiggles(path):
            uri = squiggle.span.text.uri
            shown = now.setdefault(uri, Shown(uri, []))
            shown.diagnostics = [*shown.diagnostics, squiggle.diagnostic(self._server.workspace.position_codec)]
        if now:
            self._shown[path] = now
        # First, because a file's URI may be spelt differently once the editor opens it.
        for uri, shown in before.items():
            if uri not in now and shown.diagnostics:
                yield shown, Shown(uri, [])
        for uri, shown in now.items():
            if shown != before.get(uri):
                yield before.get(uri), shown
