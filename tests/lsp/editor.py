"""An editor for tests: pytest-lsp's client on a real server process, with its own copy of each text."""

import asyncio
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest_lsp
from lsprotocol import types
from pygls.protocol import default_converter
from pygls.uris import to_fs_path

SERVER = [sys.executable, "-m", "gradguard", "server"]
PATIENCE = 180
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def capabilities(*, encoding="utf-16", resolve=True, versioned=True, pull=False, hover="markdown"):
    actions = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "source"]}}}
    if resolve:
        actions |= {"dataSupport": True, "resolveSupport": {"properties": ["edit"]}}
    pushed = {"relatedInformation": True, "codeDescriptionSupport": True}
    diagnostics = {"diagnostic": {}} if pull else {"diagnostic": {}, "publishDiagnostics": pushed}
    declared = {
        "general": {"positionEncodings": [encoding]},
        "window": {"workDoneProgress": True, "showDocument": {"support": True}},
        "notebookDocument": {"synchronization": {}},
        "workspace": {
            "applyEdit": True,
            "codeLens": {"refreshSupport": True},
            "configuration": True,
            "workspaceEdit": {"documentChanges": versioned},
            "diagnostics": {"refreshSupport": True},
            "didChangeWatchedFiles": {"dynamicRegistration": True},
        },
        "textDocument": {"hover": {"contentFormat": [hover]}, "codeAction": actions, **diagnostics},
    }
    return default_converter().structure(declared, types.ClientCapabilities)


@dataclass(eq=False)
class Buffer:
    uri: str
    text: str
    encoding: str
    version: int = 1
    notebook: "Notebook | None" = None

    def position(self, offset):
        lines = re.split(r"\r\n|\r|\n", self.text[:offset])
        codec, width = CODECS[self.encoding]
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // width)

    def offset(self, position):
        start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", self.text))][position.line]
        codec, width = CODECS[self.encoding]
        return start + len(self.text[start:].encode(codec)[: position.character * width].decode(codec))

    def range_of(self, code):
        start = self.text.index(code)
        return types.Range(self.position(start), self.position(start + len(code)))

    def under(self, span):
        return self.text[self.offset(span.start) : self.offset(span.end)]

    def item(self, language="python"):
        return types.TextDocumentItem(self.uri, language, self.version, self.text)

    @property
    def id(self):
        return types.TextDocumentIdentifier(self.uri)


@dataclass(eq=False)
class Notebook:
    uri: str
    cells: list
    version: int = 1
    made: int = 0


class Editor:
    def __init__(self, client, encoding):
        self.client, self.encoding = client, encoding
        self.buffers = {}
        self.published = []
        self.registrations = []
        self.is_shut_down = False
        self.lens_refreshes, self.edits, self.questions = [], [], []
        self.button = None  # how the title of the one to press starts

    @classmethod
    async def start(cls, *folders, options=None, **declared):
        def make_client():
            client = pytest_lsp.make_test_lsp_client()
            del client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS]
            client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: editor.published.append(params))
            client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: editor.registrations.append(params))
            client.feature(types.WORKSPACE_CODE_LENS_REFRESH)(lambda params: editor.lens_refreshes.append(params))
            client.feature(types.WORKSPACE_APPLY_EDIT)(lambda params: editor._note_edit(params.edit))
            client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)(lambda params: editor._press(params))
            return client

        client = await pytest_lsp.ClientServerConfig(SERVER, make_client).start()
        editor = cls(client, declared.get("encoding", "utf-16"))
        params = types.InitializeParams(
            capabilities(**declared),
            initialization_options=options,
            workspace_folders=[types.WorkspaceFolder(folder.as_uri(), folder.name) for folder in folders] or None,
        )
        editor.offered = (await client.initialize_session(params)).capabilities
        return editor

    async def stop(self):
        if self.is_shut_down:
            self.client.exit(None)
        else:
            await asyncio.wait_for(self.client.shutdown_session(), PATIENCE)
        await self.client.stop()

    @property
    def errors(self):
        return [each.message for each in self.client.log_messages if each.type == types.MessageType.Error]

    def open(self, path, text=None):
        """`path` may be a URI instead."""
        uri = path if isinstance(path, str) else path.as_uri()
        buffer = self.buffers[uri] = Buffer(uri, path.read_bytes().decode() if text is None else text, self.encoding)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(buffer.item()))
        return buffer

    def close(self, buffer):
        del self.buffers[buffer.uri]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(buffer.id))

    def replace(self, buffer, old, new):
        start = buffer.text.index(old)
        self.splice(buffer, (start, start + len(old), new))

    def splice(self, buffer, *edits):
        """One notification. Each edit is (start, end, text), in the text that the one before left."""
        changes = []
        for start, end, text in edits:
            span = types.Range(buffer.position(start), buffer.position(end))
            changes.append(types.TextDocumentContentChangePartial(span, text))
            buffer.text = buffer.text[:start] + text + buffer.text[end:]
        buffer.version += 1
        versioned = types.VersionedTextDocumentIdentifier(buffer.version, buffer.uri)
        if buffer.notebook:
            self._change(buffer.notebook, text_content=[types.NotebookDocumentCellContentChanges(versioned, changes)])
        else:
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, changes))

    def open_notebook(self, path, *texts):
        """A text that starts with "# Title" is a Markdown cell."""
        notebook = Notebook(path if isinstance(path, str) else path.as_uri(), [])
        notebook.cells = [self._cell(notebook, text) for text in texts]
        document = types.NotebookDocument(notebook.uri, "jupyter-notebook", 1, list(map(_described, notebook.cells)))
        items = list(map(_item, notebook.cells))
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
        return notebook

    def arrange(self, notebook, *cells):
        """Gives the notebook these cells: old ones, and texts for new ones."""
        old, new = notebook.cells, [self._cell(notebook, cell) if isinstance(cell, str) else cell for cell in cells]
        structure = types.NotebookDocumentCellChangeStructure(
            types.NotebookCellArrayChange(0, len(old), list(map(_described, new))),
            did_open=[_item(cell) for cell in new if cell not in old],
            did_close=[cell.id for cell in old if cell not in new],
        )
        notebook.cells = new
        self._change(notebook, structure=structure)

    def ran(self, cell, count):
        summary = types.ExecutionSummary(count)
        self._change(cell.notebook, data=[types.NotebookCell(types.NotebookCellKind.Code, cell.uri, None, summary)])

    def on_disk(self, path, kind, *more):
        changes = [types.FileEvent(each.as_uri(), types.FileChangeType[kind]) for each in (path, *more)]
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams(changes))

    def configure(self, **settings):
        self.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"gradguard": settings}))

    async def until(self, condition):
        for _ in range(PATIENCE * 200):
            if condition():
                return
            await asyncio.sleep(0.005)
        raise AssertionError(f"still waiting; last published {self.published[-3:]}; errors {self.errors}")

    def latest(self, target):
        uri = target.as_uri() if isinstance(target, Path) else target.uri
        return next((each for each in reversed(self.published) if each.uri == uri), None)

    async def squiggles(self, target, count=None):
        """Those of a buffer's current version, or of a closed file, once there are `count` of them."""

        def arrived():
            latest = self.latest(target)
            current = latest is not None and latest.version == getattr(target, "version", None)
            return current and count in (None, len(latest.diagnostics))

        await self.until(arrived)
        return list(self.latest(target).diagnostics)

    async def hover(self, buffer, at):
        position = buffer.range_of(at).start if isinstance(at, str) else at
        hover = await self.client.text_document_hover_async(types.HoverParams(buffer.id, position))
        return hover and hover.contents.value

    async def actions(self, buffer, span, only=None):
        params = types.CodeActionParams(buffer.id, span, types.CodeActionContext([], only))
        return list(await self.client.text_document_code_action_async(params))

    async def command(self, name, *arguments):
        return await self.client.workspace_execute_command_async(types.ExecuteCommandParams(name, list(arguments)))

    async def apply(self, action):
        """As editors do: opens the files, and refuses an edit that was made for another version."""
        edit = action.edit or (await self.client.code_action_resolve_async(action)).edit
        changes = dict(edit.changes or {})
        for change in edit.document_changes or ():
            uri = change.text_document.uri
            assert change.text_document.version == (self.buffers[uri].version if uri in self.buffers else None)
            changes[uri] = change.edits
        for uri, edits in changes.items():
            buffer = self.buffers.get(uri) or self.open(uri, Path(to_fs_path(uri)).read_bytes().decode())
            spans = [(buffer.offset(each.range.start), buffer.offset(each.range.end), each.new_text) for each in edits]
            self.splice(buffer, *sorted(spans, key=lambda span: span[0])[::-1])

    def _note_edit(self, edit):
        self.edits.append(edit)
        return types.ApplyWorkspaceEditResult(applied=True)

    def _press(self, question):
        self.questions.append(question)
        return next((each for each in question.actions if self.button and each.title.startswith(self.button)), None)

    def _cell(self, notebook, text):
        notebook.made += 1
        uri = f"vscode-notebook-cell:{notebook.uri.partition(':')[2].removeprefix('//')}#W{notebook.made}sZmlsZQ%3D%3D"
        self.buffers[uri] = Buffer(uri, text, self.encoding, notebook=notebook)
        return self.buffers[uri]

    def _change(self, notebook, **cells):
        notebook.version += 1
        change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        versioned = types.VersionedNotebookDocumentIdentifier(notebook.version, notebook.uri)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(versioned, change))


def _item(cell):
    return cell.item("markdown" if cell.text.startswith("# Title") else "python")


def _described(cell):
    kind = types.NotebookCellKind.Code if _item(cell).language_id == "python" else types.NotebookCellKind.Markup
    return types.NotebookCell(kind, cell.uri)
