"""What the editor can set. Rules and paths are set in pyproject.toml, as for the command line."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pygls.uris import from_fs_path, to_fs_path


class OptionsError(Exception):
    pass


@dataclass(frozen=True)
class Options:
    python: str | None = None
    folder_pythons: Mapping[str, str] = field(default_factory=dict)  # by a folder's URI
    inlay_hints: bool = False

    def updated(self, given: object) -> Options:
        """With the keys that are given replaced. Raises OptionsError."""
        if not given:  # Lua sends an empty table as a list
            return self
        if not isinstance(given, dict):
            raise OptionsError(f"the settings must be an object, not {given!r}")
        python = given.get("python", self.python)
        pythons = given.get("folderPythons", self.folder_pythons) or {}
        hints = given.get("inlayHints", self.inlay_hints)
        if not isinstance(python, str | None):
            raise OptionsError(f"`python` must be a path, not {python!r}")
        if not isinstance(pythons, dict) or not all(isinstance(each, str) for each in pythons.values()):
            raise OptionsError(f"`folderPythons` must map folders' URIs to paths, not {pythons!r}")
        if not isinstance(hints, bool):
            raise OptionsError(f"`inlayHints` must be true or false, not {hints!r}")
        return replace(self, python=python or None, folder_pythons=pythons, inlay_hints=hints)


@dataclass(frozen=True)
class Folder:
    """A folder that is open in the editor."""

    path: Path
    shown: Path  # as the editor names it, with links unresolved
    python: Path | None


@dataclass(frozen=True)
class Setup:
    folders: tuple[Folder, ...] = ()
    python: Path | None = None

    @classmethod
    def of(cls, folder_uris: list[str], options: Options) -> Setup:
        pythons = {path_of(uri): python for uri, python in options.folder_pythons.items()}
        folders = tuple(
            Folder(path, Path(shown), _interpreter(pythons.get(path) or options.python, path))
            for uri in folder_uris
            if (shown := to_fs_path(uri)) and (path := path_of(uri))
        )
        return cls(folders, _interpreter(options.python, folders[0].path if folders else Path.cwd()))

    def folder_of(self, path: Path) -> Folder | None:
        holding = [folder for folder in self.folders if path.is_relative_to(folder.path)]
        return max(holding, key=lambda folder: len(folder.path.parts), default=None)

    def uri_of(self, path: Path) -> str:
        folder = self.folder_of(path)
        return from_fs_path(str(folder.shown / path.relative_to(folder.path) if folder else path)) or path.as_uri()


def path_of(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return Path(os.path.realpath(path)) if path else None


def _interpreter(name: str | None, base: Path) -> Path | None:
    # Not resolved: a virtual environment's interpreter is a link that leads out of it.
    return base / os.path.expanduser(name) if name else None
