"""A workspace for each project, fed with the editor's texts. Used on the worker's thread only."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from os.path import commonpath, realpath
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.analysis.baseline import Baseline, BaselineError
from gradguard.analysis.cache.store import users_store
from gradguard.lsp.documents import Document, Layout
from gradguard.lsp.options import Setup
from gradguard.lsp.text import Text
from gradguard.rules import RULES
from gradguard.source.cells import Cells, pasted
from gradguard.source.discovery import project_root, walk
from gradguard.source.environment import Environment
from gradguard.source.notebooks import Notebook
from gradguard.source.settings import Settings, SettingsError, load_settings
from gradguard.source.text import Source, SourceError

# Projects with no open file that stay in memory, so that closing a project's last tab costs no new scan.
MOST_IDLE_PROJECTS = 2
# Past this, as after a checkout or an installation, it is quicker to forget the folder that holds them all.
MOST_SINGLE_CHANGES = 20


class Projects:
    def __init__(self, cancelled: Callable[[], bool], warn: Callable[[str], None]) -> None:
        self._cancelled, self._warn = cancelled, warn
        self.setup = Setup()
        self.documents: dict[Path, Document] = {}
        self._layouts: dict[Path, Layout] = {}  # of the open documents
        self._roots: dict[Path, Path | None] = {}
        self._workspaces: dict[Path | None, Workspace] = {}  # least recently used first
        self._baselines: dict[Path, Baseline] = {}

    def reset(self, setup: Setup) -> None:
        self.setup = setup
        self._roots = {path: None for path, document in self.documents.items() if not document.on_disk}
        self._workspaces.clear()
        self._baselines.clear()

    def workspace(self, path: Path) -> Workspace:
        return self.workspace_at(self._root(path))

    def workspace_at(self, root: Path | None) -> Workspace:
        if (workspace := self._workspaces.pop(root, None)) is None:
            self._drop_idle()
            workspace = self._create(root)
        self._workspaces[root] = workspace
        return workspace

    def depends_on(self, path: Path, other: Path) -> bool:
        workspace = self._workspaces.get(self._root(path))
        return self._root(path) == self._root(other) if workspace is None else workspace.depends_on(path, other)

    def settings(self, folder: Path) -> Settings:
        try:
            return load_settings(folder, RULES)
        except SettingsError as error:
            self._warn(f"{error}. The default settings are used.")
            return Settings()

    def baseline(self, file: Path) -> Baseline:
        if file not in self._baselines:
            try:
                self._baselines[file] = Baseline.read(file)
            except BaselineError as error:
                self._warn(f"{error}. Every finding is shown.")
                self._baselines[file] = Baseline(file)
        return self._baselines[file]

    def forget_baselines(self, changed: list[Path]) -> bool:
        """Whether one was among the changed files, or in a changed folder."""
        stale = [file for file in self._baselines if any(map(file.is_relative_to, changed))]
        for file in stale:
            del self._baselines[file]
        return bool(stale)

    def files(self) -> list[Path]:
        """The scripts and notebooks of every folder."""
        folders = [folder.path for folder in self.setup.folders]
        return sorted({Path(realpath(path)) for folder in folders for path in walk(folder, self.settings(folder))})

    def uri_of(self, path: Path) -> str:
        if path in self.documents:
            return self.documents[path].uri
        return self.setup.uri_of(path, (each.uri for each in self.documents.values()))

    def is_behind(self, path: Path) -> bool:
        """Whether an earlier version of an open text is analysed, since the latest does not parse."""
        return path in self.documents and self._layouts[path].texts != self.documents[path].texts

    def put(self, document: Document) -> None:
        """While a text does not parse, the analysis keeps its last version that did."""
        path, before = document.path, self._layouts.get(document.path)
        self.documents[path] = document
        if not document.on_disk:
            self._roots[path] = None
        if document.is_notebook:
            self._use(_notebook_layout(document, before))
            return
        self._use(Layout(document.uri, pasted(path, document.texts[0].python), document.texts))
        if before is not None:
            try:
                self.workspace(path).source(path).parse()
            except SourceError:
                self._use(before)

    def remove(self, path: Path) -> None:
        self.documents.pop(path, None)
        self._layouts.pop(path, None)
        self._roots.pop(path, None)
        for workspace in self._workspaces.values():
            workspace.set_text(path, None)

    def changed_on_disk(self, paths: list[Path]) -> None:
        if len(paths) > MOST_SINGLE_CHANGES:
            drives = {path.anchor for path in paths}
            paths = [Path(commonpath([path for path in paths if path.anchor == drive])) for drive in drives]
        for workspace in self._workspaces.values():
            for path in paths:
                workspace.changed_on_disk(path)

    def layouts(self, workspace: Workspace, paths: Iterable[Path]) -> dict[Path, Layout]:
        """Of these files, and of every open one."""
        layouts = dict(self._layouts)
        for path in set(paths) - layouts.keys():
            with suppress(SourceError):
                source, uri = workspace.source(path), self.uri_of(path)
                written = source.cells[0] if isinstance(source, Cells) else source.text
                texts = () if path.suffix == ".ipynb" else (Text(uri, None, written),)
                layouts[path] = Layout(uri, source, texts)
        return layouts

    def _use(self, layout: Layout) -> None:
        path = layout.source.path
        before, self._layouts[path] = self._layouts.get(path), layout
        if before is None or before.source.text != layout.source.text:
            for workspace in self._workspaces.values():
                self._give(workspace, layout.source)

    def _give(self, workspace: Workspace, source: Source) -> None:
        """One project may import another's files. But looking into a package must not make it the project's own."""
        root = self._root(source.path)
        is_shared = root is not None and not any(part.endswith("-packages") for part in source.path.parts)
        if is_shared or root == workspace.root:
            workspace.set_text(source.path, source.text)

    def _root(self, path: Path) -> Path | None:
        if path not in self._roots:
            folder = self.setup.folder_of(path)
            self._roots[path] = project_root(path, folder.path if folder else None)
        return self._roots[path]

    def _create(self, root: Path | None) -> Workspace:
        settings = self.settings(root) if root else Settings()
        folder = self.setup.folder_of(root) if root else None
        # A project's root may also lie above the open folder.
        folder = folder or next((each for each in self.setup.folders if root and root in each.path.parents), None)
        environment = Environment.for_project(root, settings, folder.python if folder else self.setup.python)
        if not environment.search_path and environment.problem:
            self._warn(f"{environment.problem}. Installed packages are not read.")
        workspace = Workspace(root, settings, environment, users_store())
        workspace.cancelled, workspace.remembers_reads = self._cancelled, True
        for layout in self._layouts.values():
            self._give(workspace, layout.source)
        return workspace

    def _drop_idle(self) -> None:
        used = {self._root(path) for path in self.documents}
        for root in [root for root in self._workspaces if root not in used][:-MOST_IDLE_PROJECTS]:
            del self._workspaces[root]


def _notebook_layout(document: Document, before: Layout | None) -> Layout:
    notebook = Notebook(document.path, [text.python for text in document.texts])
    earlier = {text.uri: text for text in before.texts} if before else {}
    broken = {notebook.to_cell(error.line)[0] for error in notebook.errors}
    texts = tuple(earlier.get(text.uri, text) if cell in broken else text for cell, text in enumerate(document.texts))
    if texts != document.texts:
        notebook = Notebook(document.path, [text.python for text in texts])
    return Layout(document.uri, notebook, texts)
