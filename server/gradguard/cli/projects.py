"""From the paths on the command line to projects and their files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.analysis.cache.store import Store
from gradguard.source.discovery import project_root, walk
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings


@dataclass
class Project:
    root: Path
    settings: Settings
    environment: Environment
    files: list[Path] = field(default_factory=list)  # those to check
    texts: Mapping[Path, str] = field(default_factory=dict)  # used in place of the disk's
    store: Store | None = None

    def open(self) -> Workspace:
        workspace = Workspace(self.root, self.settings, self.environment, self.store)
        for path, text in self.texts.items():
            workspace.set_text(path, text)
        return workspace


class ProjectFinder:
    """Its methods raise SettingsError."""

    def __init__(
        self,
        settings_of: Callable[[Path], Settings],
        python: Path | None,
        *,
        force_exclude: bool,
        store: Store | None = None,
    ) -> None:
        self._settings_of, self._python, self._force_exclude = settings_of, python, force_exclude
        self._store = store
        self._projects: dict[Path, Project] = {}
        self.unreadable: dict[Path, str] = {}  # with the cause

    def find(self, paths: Sequence[Path]) -> list[Project]:
        # Folders first, so that a file that is also named by itself stays in its folder's project.
        found = [
            pair
            for path in sorted(paths, key=lambda path: (not os.path.isdir(path), path))
            for pair in self._files(path)
        ]
        seen = set()
        for path, project in sorted(found, key=lambda pair: os.path.islink(pair[0])):
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                project.files.append(path)
        for project in self._projects.values():
            project.files.sort()
        return [project for _, project in sorted(self._projects.items()) if project.files]

    def project_of(self, path: Path, named: Path | None = None) -> Project:
        root = project_root(path, named)
        if root not in self._projects:
            settings = self._settings_of(root)
            environment = Environment.for_project(root, settings, self._python)
            self._projects[root] = Project(root, settings, environment, store=self._store)
        return self._projects[root]

    def leaves_out(self, path: Path, project: Project) -> bool:
        return self._force_exclude and project.settings.excludes(path, is_folder=os.path.isdir(path))

    def _files(self, named: Path) -> Iterator[tuple[Path, Project]]:
        try:
            named.stat()
        except OSError as error:
            self._note(error)
            return
        outer = self.project_of(named)
        if self.leaves_out(named, outer):
            return
        if not named.is_dir():
            yield named, outer
            return
        by_folder: dict[Path, Project] = {}
        for path in walk(named, outer.settings, on_error=self._note):
            if path.parent not in by_folder:
                by_folder[path.parent] = self.project_of(path, named)
            project = by_folder[path.parent]
            if project.settings.folder == outer.settings.folder or not project.settings.excludes(path):
                yield path, project

    def _note(self, error: OSError) -> None:
        self.unreadable[Path(error.filename)] = f"cannot be read: {error.strerror}"


def absolute(name: str) -> Path:
    """With links to folders resolved. A link to a file keeps its place, from which its imports resolve."""
    path = Path(name)
    return Path(os.path.realpath(path)) if os.path.isdir(path) else Path(os.path.realpath(path.parent), path.name)
