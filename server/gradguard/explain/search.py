"""The files among which suspects are sought."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.source.discovery import python_files
from gradguard.source.text import Source


@dataclass
class Search:
    files: dict[Path, Workspace]
    base: Path | None  # names are shown from here
    # An editor knows more: the cells of open notebooks, the file in front of the user, and each file's address.
    texts: dict[Path, Source] = field(default_factory=dict)
    active: Path | None = None
    uri: Callable[[Path], str] = Path.as_uri

    @classmethod
    def of(cls, workspaces: Iterable[Workspace], base: Path | None) -> Search:
        """A file that several hold belongs to the first."""
        files: dict[Path, Workspace] = {}
        for workspace in workspaces:
            for path in python_files(workspace.root, workspace.settings) if workspace.root else ():
                files.setdefault(path, workspace)
        return cls(files, base)

    def source(self, path: Path) -> Source:
        """Raises SourceError."""
        if path not in self.texts and path.suffix == ".ipynb":
            self.texts[path] = self._workspace(path).source(path)
        return self.texts.get(path) or self._workspace(path).source(path)

    def name(self, path: Path) -> str:
        if self.base and path.is_relative_to(self.base):
            return path.relative_to(self.base).as_posix()
        return path.as_posix() if self._workspace(path).root else path.name

    def _workspace(self, path: Path) -> Workspace:
        """A story may pass through a file that is not searched."""
        return self.files.get(path) or next(iter(self.files.values()))
