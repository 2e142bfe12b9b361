"""pygls, with its faults in text synchronisation, life cycle and bookkeeping mended."""

from __future__ import annotations

from typing import Any

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol
from pygls.workspace import TextDocument, Workspace

from gradguard.lsp.text import Text


class ExactDocument(TextDocument):
    """pygls ends lines at form feeds and U+2028 too, and then applies edits in the wrong place."""

    _text: Text | None = None

    @property
    def text(self) -> Text:
        if self._text is None or self._text.version != self.version:
            self._text = Text(self.uri, self.version, self.source)
        return self._text

    def apply_change(self, change: types.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = (self.text.offset_at(at, self.position_codec) for at in (change.range.start, change.range.end))
            self._source = self.source[:start] + change.text + self.source[end:]
        else:
            self._source = change.text
        self._text = None


class ExactWorkspace(Workspace):
    def _create_text_document(
        self, doc_uri: str, source: str | None = None, version: int | None = None, language_id: str | None = None
    ) -> TextDocument:
        return ExactDocument(doc_uri, source, version, language_id, position_codec=self.position_codec)


class Protocol(LanguageServerProtocol):
    exit_status = 0

    def use_exact_documents(self) -> None:
        """Call while initializing, before any document opens."""
        stock = self.workspace
        folders = list(stock.folders.values())
        self._workspace = ExactWorkspace(
            stock.root_uri, workspace_folders=folders, position_encoding=stock.position_encoding
        )

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        if method and method != types.EXIT and (refusal := self._refusal(method)):
            if hasattr(message, "id"):
                self._send_response(message.id, error=refusal)
            return
        if method == types.EXIT and not self._shutdown:
            self.exit_status = 1
        if method == types.SHUTDOWN:
            # pygls 2 cancels them while it walks the dictionary that they leave.
            for pending in list(self._request_futures.values()):
                pending.cancel()
        super().handle_message(message)
        # pygls keeps a finished future for each notification, for ever.
        for finished in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[finished]

    def _refusal(self, method: str) -> types.ResponseError | None:
        if self._shutdown:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "the server has been shut down")
        if self._workspace is None and method != types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.ServerNotInitialized, "the server is not initialized yet")
        if self._workspace is not None and method == types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "the server is initialized already")
        return None
