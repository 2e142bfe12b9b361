"""What the editor can set. Rules and paths are set in pyproject.toml, as for the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from pygls.uris import to_fs_path

_DRIVE = re.compile(r"file:///([a-z])(?::|%3A)", re.IGNORECASE)


class OptionsError(Exception):
    pass


@dataclass(frozen=True)
class Options:
    python: str | None = None
    folder_pythons: Mapping[str, str] = field(default_factory=dict)  # by a folder's URI
    diagnostic_mode: str = "openFiles"
    inlay_hints: bool = False
    code_lens: bool = True
    compact_hovers: bool = False  # the client shows a diagnostic and the hover in one popup
    rule_link: str | None = None  # a URI with `{rule}` in it, which the client can open

    def updated(self, given: object) -> Options:
        """With the keys that are given replaced. Raises OptionsError."""
        if not given:  # Lua sends an empty table as a list
            return self
        if not isinstance(given, dict):
            raise OptionsError(f"the settings must be an object, not {given!r}")
        changes = {}
        for key, (name, is_valid, expected) in _KEYS.items():
            if key in given:
                value = given[key]
                if value is None or value in ("", []):
                    value = getattr(Options(), name)
                elif not is_valid(value):
                    raise OptionsError(f"`{key}` must {expected}, not {value!r}")
                changes[name] = value
        return replace(self, **changes)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _maps_to_text(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_text, value.values()))


_KEYS: dict[str, tuple[str, Callable[[object], bool], str]] = {
    "python": ("python", _is_text, "be a path"),
    "folderPythons": ("folder_pythons", _maps_to_text, "map folders' URIs to paths"),
    "diagnosticMode": ("diagnostic_mode", ("openFiles", "workspace").__contains__, "be openFiles or workspace"),
    "inlayHints": ("inlay_hints", _is_flag, "be true or false"),
    "codeLens": ("code_lens", _is_flag, "be true or false"),
    "compactHovers": ("compact_hovers", _is_flag, "be true or false"),
    "ruleLink": ("rule_link", _is_text, "be a URI"),
}


@dataclass(frozen=True)
class Folder:
    """A folder that is open in the editor."""

    path: Path
    uri: str  # as the editor spells it, with links unresolved
    python: Path | None


@dataclass(frozen=True)
class Setup:
    folders: tuple[Folder, ...] = ()
    python: Path | None = None

    @classmethod
    def of(cls, folder_uris: list[str], options: Options) -> Setup:
        pythons = {path_of(uri): python for uri, python in options.folder_pythons.items()}
        folders = tuple(
            Folder(path, uri, _interpreter(pythons.get(path) or options.python, path))
            for uri in folder_uris
            if (path := path_of(uri))
        )
        return cls(folders, _interpreter(options.python, folders[0].path if folders else Path.cwd()))

    def folder_of(self, path: Path) -> Folder | None:
        holding = [folder for folder in self.folders if path.is_relative_to(folder.path)]
        return max(holding, key=lambda folder: len(folder.path.parts), default=None)

    def uri_of(self, path: Path, open_uris: Iterable[str] = ()) -> str:
        """As the editor would spell it. Editors differ in how they write a drive, and compare URIs as text."""
        if folder := self.folder_of(path):
            return f"{folder.uri.removesuffix('/')}/{quote(os.fsencode(path.relative_to(folder.path).as_posix()))}"
        uri = path.as_uri()
        example = next(filter(None, map(_DRIVE.match, [*(each.uri for each in self.folders), *open_uris])), None)
        if example and (drive := _DRIVE.match(uri)):
            letter = drive[1].lower() if example[1].islower() else drive[1].upper()
            return f"file:///{letter}{example.string[example.end(1) : example.end()]}{uri[drive.end() :]}"
        return uri


def path_of(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return Path(os.path.realpath(path)) if path else None


def _interpreter(name: str | None, base: Path) -> Path | None:
    # Not resolved: a virtual environment's interpreter is a link that leads out of it.
    return base / os.path.expanduser(name) if name else None
