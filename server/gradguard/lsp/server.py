"""The language server: which message goes where."""

from __future__ import annotations

import gc
import logging
import sys
from collections.abc import Callable

from lsprotocol import types

from gradguard.lsp import actions, explaining, hovers, lenses, workspace_check
from gradguard.lsp.options import path_of
from gradguard.lsp.session import Session
from gradguard.lsp.watcher import SETTINGS_FILES, WATCHERS


def serve() -> int:
    """Speaks LSP on standard input and output until the client leaves. Returns the exit status."""
    server = Session()
    for method, handler in HANDLERS.items():
        server.feature(method)(handler)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, actions.OPTIONS)(actions.code_actions)
    for name, handler in COMMANDS.items():
        server.command(name)(handler)
    logging.getLogger("pygls").setLevel(logging.ERROR)
    _tune_for_latency()
    protocol_output, sys.stdout = sys.stdout.buffer, sys.stderr
    server.start_io(stdout=protocol_output)
    return server.protocol.exit_status


def _tune_for_latency() -> None:
    # An analysis makes many objects that live until it ends, so frequent collections only walk them again.
    gc.freeze()
    gc.set_threshold(200_000, 5, 5)
    # Reading one message takes several switches between threads, each of which waits for a busy worker.
    sys.setswitchinterval(0.0005)


class ClientLog(logging.Handler):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def emit(self, record: logging.LogRecord) -> None:
        kind = types.MessageType.Error if record.levelno >= logging.ERROR else types.MessageType.Info
        self._session.soon(self._session.window_log_message, types.LogMessageParams(kind, self.format(record)))


def initialize(ls: Session, params: types.InitializeParams) -> None:
    ls.begin()
    if not params.workspace_folders and (root := ls.workspace.root_uri):
        ls.workspace.add_folder(types.WorkspaceFolder(root, ""))
    ls.configure(params.initialization_options)
    if ls.publisher.pulls:
        options = types.DiagnosticOptions(inter_file_dependencies=True, workspace_diagnostics=True)
        ls.feature(types.TEXT_DOCUMENT_DIAGNOSTIC, options)(pull_document)
        ls.feature(types.WORKSPACE_DIAGNOSTIC)(pull_workspace)


def initialized(ls: Session, params: types.InitializedParams) -> None:
    logger = logging.getLogger("gradguard")
    logger.addHandler(ClientLog(ls))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if ls.can("workspace.did_change_watched_files.dynamic_registration"):
        options = types.DidChangeWatchedFilesRegistrationOptions(WATCHERS)
        registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([registration]))


async def settings_changed(ls: Session, params: types.DidChangeConfigurationParams) -> None:
    given = params.settings.get("gradguard") if isinstance(params.settings, dict) else None
    if given is None and ls.can("workspace.configuration"):
        section = types.ConfigurationParams([types.ConfigurationItem(section="gradguard")])
        given = next(iter(await ls.workspace_configuration_async(section)), None)
    before = ls.options
    ls.configure(given)
    if ls.options.code_lens != before.code_lens:
        ls.refresh_lenses()
    if ls.options.inlay_hints != before.inlay_hints and ls.can("workspace.inlay_hint.refresh_support"):
        ls.workspace_inlay_hint_refresh(None)


def folders_changed(ls: Session, params: types.DidChangeWorkspaceFoldersParams) -> None:
    ls.configure()


def files_changed(ls: Session, params: types.DidChangeWatchedFilesParams) -> None:
    changes = [(path, change.type) for change in params.changes if (path := path_of(change.uri))]
    if any(path.name in SETTINGS_FILES for path, _ in changes):
        ls.configure(reload=True)
    else:
        ls.watcher.changed(changes)


def shutdown(ls: Session, params: None) -> None:
    if ls.workspace_check:
        ls.workspace_check.cancel()


def script_changed(ls: Session, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    ls.script_changed(params.text_document.uri)


def script_closed(ls: Session, params: types.DidCloseTextDocumentParams) -> None:
    ls.closed(params.text_document.uri)


def notebook_changed(
    ls: Session, params: types.DidOpenNotebookDocumentParams | types.DidChangeNotebookDocumentParams
) -> None:
    ls.notebook_changed(params.notebook_document.uri)


def notebook_closed(ls: Session, params: types.DidCloseNotebookDocumentParams) -> None:
    ls.closed(params.notebook_document.uri)


async def pull_document(
    ls: Session, params: types.DocumentDiagnosticParams
) -> types.RelatedFullDocumentDiagnosticReport:
    uri = params.text_document.uri
    # An edit that comes meanwhile is waited for too, so that no old result is given.
    while (found := await ls.settled(uri)) is None and ls.find(uri):
        pass
    path = found[0].path if found else path_of(uri)
    return types.RelatedFullDocumentDiagnosticReport(ls.publisher.of(path, uri) if path else [])


def pull_workspace(ls: Session, params: types.WorkspaceDiagnosticParams) -> types.WorkspaceDiagnosticReport:
    shown = {each.uri: each.diagnostics for each in ls.publisher.everything()}
    cleared = {each.uri: () for each in params.previous_result_ids}
    return types.WorkspaceDiagnosticReport(
        [
            # The client names a file with a result id in its next request, which lets us clear it.
            types.WorkspaceFullDocumentDiagnosticReport(uri, diagnostics, result_id="shown" if diagnostics else None)
            for uri, diagnostics in {**cleared, **shown}.items()
            if ls.find(uri) is None
        ]
    )


HANDLERS: dict[str, Callable[..., object]] = {
    types.INITIALIZE: initialize,
    types.INITIALIZED: initialized,
    types.SHUTDOWN: shutdown,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION: settings_changed,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: folders_changed,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES: files_changed,
    types.TEXT_DOCUMENT_DID_OPEN: script_changed,
    types.TEXT_DOCUMENT_DID_CHANGE: script_changed,
    types.TEXT_DOCUMENT_DID_CLOSE: script_closed,
    types.NOTEBOOK_DOCUMENT_DID_OPEN: notebook_changed,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE: notebook_changed,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE: notebook_closed,
    types.TEXT_DOCUMENT_HOVER: hovers.hover,
    types.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT: hovers.highlights,
    types.TEXT_DOCUMENT_INLAY_HINT: hovers.inlay_hints,
    types.TEXT_DOCUMENT_CODE_LENS: lenses.code_lenses,
    types.CODE_ACTION_RESOLVE: actions.resolve,
}
COMMANDS: dict[str, Callable[..., object]] = {
    "gradguard.check": workspace_check.check_workspace,
    "gradguard.explain": explaining.explain,
    "gradguard.explainFirst": explaining.explain_first,
    lenses.COMMAND: lenses.show_coverage,
    "gradguard.rule": explaining.rule_page,
}
