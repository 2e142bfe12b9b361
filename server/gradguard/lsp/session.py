"""What the event loop knows: the client, its open documents and what it has been told."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit
from zlib import crc32

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from gradguard import __version__
from gradguard.lsp.checker import Checked, Checker
from gradguard.lsp.diagnostics import Squiggle, Store
from gradguard.lsp.documents import NOT_PYTHON, Document
from gradguard.lsp.options import Options, OptionsError, Setup, path_of
from gradguard.lsp.protocol import ExactDocument, Protocol
from gradguard.lsp.publisher import Publisher
from gradguard.lsp.style import Style
from gradguard.lsp.text import Text
from gradguard.lsp.watcher import Watcher
from gradguard.lsp.worker import Priority, Worker
from gradguard.rules.markdown import quoted

T = TypeVar("T")
log = logging.getLogger(__name__)

# Every cell, Markdown too, so that cells have the numbers that the command line gives them.
NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook(notebook="*")])


class Session(LanguageServer):
    protocol: Protocol

    def __init__(self) -> None:
        super().__init__("gradguard", __version__, notebook_document_sync=NOTEBOOKS, protocol_cls=Protocol)
        self.options = Options()
        self.setup = Setup()
        self.documents: dict[Path, Document] = {}
        self.style = Style()
        self.store = Store(self.documents, self.style)
        self.publisher = Publisher(self, self.store, self.documents)
        self._warned: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._worker = Worker()
        self.checker = Checker(
            self._worker,
            deliver=lambda checked: self.soon(self._receive, checked),
            warn=lambda message: self.soon(self.warn, message),
        )
        self.watcher = Watcher(self.checker, self.documents)
        self.workspace_check: asyncio.Task[dict[str, int]] | None = None

    def begin(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.protocol.use_exact_documents()
        # Pushing reaches files that are not open, so it is preferred where a client can do both.
        self.publisher.pulls = self.can("text_document.diagnostic") and not self.can(
            "text_document.publish_diagnostics"
        )
        self.publisher.refreshes = self.can("workspace.diagnostics.refresh_support")
        self.style.markdown = types.MarkupKind.Markdown in (self.capability("text_document.hover.content_format") or ())
        self.style.links_codes = self.can("text_document.publish_diagnostics.code_description_support")
        self._worker.start()

    def can(self, capability: str) -> bool:
        return self.capability(capability) not in (None, False)

    def capability(self, name: str) -> Any:
        return get_capability(self.client_capabilities, name)

    @property
    def codec(self) -> PositionCodec:
        return self.workspace.position_codec

    def soon(self, callback: Callable[[T], object], argument: T) -> None:
        """From any thread."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback, argument)

    async def ask(self, priority: Priority, work: Callable[[], T]) -> T:
        """Runs on the worker, after every change that came before."""
        return await asyncio.wrap_future(self._worker.submit(priority, work))

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("A task failed", exc_info=error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    def refresh_lenses(self) -> None:
        if self.can("workspace.code_lens.refresh_support"):
            self.workspace_code_lens_refresh(None)

    async def settled(self, uri: str) -> tuple[Document, Text] | None:
        """Waits until the store has this text's squiggles. None if it is not open, or changes meanwhile."""
        if (found := self.find(uri)) is None:
            return None
        if not self.store.is_complete(found[0].path):
            await self.ask(Priority.HOVER, lambda: None)
        return found if self.documents.get(found[0].path) is found[0] else None

    async def squiggles_at(self, uri: str, position: types.Position, *nearby: int) -> list[Squiggle]:
        """One that is drawn already answers at once, although the launches are still running."""

        def drawn() -> list[Squiggle]:
            if (found := self.find(uri)) is None or not self.store.is_current(found[0].path):
                return []
            offset = found[1].offset_at(position, self.codec)
            under = (self.store.under(found[0].path, found[1], offset + shift) for shift in (0, *nearby))
            return next(filter(None, under), [])

        return drawn() or (drawn() if await self.settled(uri) else [])

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.window_show_message(
                types.ShowMessageParams(types.MessageType.Warning, f"gradguard: {quoted(message)}")
            )

    def report_server_error(self, error: Exception, source: object) -> None:
        log.error("%s", error)

    def configure(self, given: object = None, *, reload: bool = False) -> None:
        before = self.options
        try:
            self.options = before.updated(given)
        except OptionsError as error:
            self.warn(f"{error}. These settings are ignored.")
        folders = [folder.uri for folder in self.workspace.folders.values()]
        setup = Setup.of(folders, self.options)
        if reload or setup != self.setup:
            self.setup = setup
            self._warned.clear()
            self.checker.configured(setup)
        self.style.compact, self.style.rule_link = self.options.compact_hovers, self.options.rule_link
        if self.options.diagnostic_mode != before.diagnostic_mode:
            self.checker.follow_workspace(self.options.diagnostic_mode == "workspace")

    def find(self, uri: str) -> tuple[Document, Text] | None:
        held = self.workspace.text_documents.get(unquote(uri))
        found = ((each, text) for each in self.documents.values() if held and (text := each.text(held.uri)))
        return next(found, None)

    def script_changed(self, uri: str) -> None:
        self._put(uri, (self._text(uri),), is_notebook=False)

    def notebook_changed(self, uri: str) -> None:
        if notebook := self.workspace.get_notebook_document(notebook_uri=uri):
            self._put(uri, tuple(map(self._cell, notebook.cells)), is_notebook=True)

    def closed(self, uri: str) -> None:
        if document := self.document(uri):
            del self.documents[document.path]
            self.checker.closed(document.path)
            self.publisher.receive(Checked(document.path, None))

    def document(self, uri: str) -> Document | None:
        return next((each for each in self.documents.values() if unquote(each.uri) == unquote(uri)), None)

    def _receive(self, checked: Checked) -> None:
        # A client asks for lenses after an edit, but cannot know that a change elsewhere bears on them.
        is_news = checked.document and checked.outdated is None and self.store.is_current(checked.path)
        if self.options.code_lens and is_news:
            self.refresh_lenses()
        self.publisher.receive(checked)

    def _home(self, uri: str) -> Path | None:
        """Links are resolved. But a file that is open under two names has two texts, and the link keeps its name."""
        if document := self.document(uri):
            return document.path if document.on_disk else None
        path = path_of(uri)
        if path is None or (twin := self.documents.get(path)) is None:
            return path
        if (name := Path(to_fs_path(uri) or path)) != path:
            return name
        self.closed(twin.uri)
        link = replace(twin, path=Path(to_fs_path(twin.uri) or path))
        self.documents[link.path] = link
        self.checker.edited(link)
        return path

    def _put(self, uri: str, texts: tuple[Text, ...], *, is_notebook: bool) -> None:
        path = self._home(uri)
        document = Document(path or _made_up_path(uri, is_notebook), uri, texts, is_notebook, on_disk=path is not None)
        before = self.documents.get(document.path)
        # Running a cell changes only a notebook's metadata.
        if before is None or before.texts != texts:
            self.documents[document.path] = document
            self.checker.edited(document)

    def _text(self, uri: str) -> Text:
        held = self.workspace.text_documents.get(unquote(uri))
        return held.text if isinstance(held, ExactDocument) else Text(uri, None, "")

    def _cell(self, cell: types.NotebookCell) -> Text:
        held = self.workspace.text_documents.get(unquote(cell.document))
        if held and held.language_id == "python" and cell.kind == types.NotebookCellKind.Code:
            return self._text(cell.document)
        return NOT_PYTHON


def _made_up_path(uri: str, is_notebook: bool) -> Path:
    """For an untitled buffer or a virtual file: a folder of its own that does not exist."""
    name = Path(unquote(urlsplit(uri).path)).stem or "untitled"
    return Path(f"/gradguard-unsaved-{crc32(uri.encode()):x}", name + (".ipynb" if is_notebook else ".py")).absolute()
