"""Which changes on disk matter. A training run writes logs, metrics and checkpoints all the time."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Container, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from lsprotocol import types

from gradguard.lsp.checker import Checker
from gradguard.source.discovery import SUFFIXES

SETTINGS_FILES = ("pyproject.toml", ".gitignore")
# Configurations, and the files that hold command lines.
DATA_SUFFIXES = (
    *("yaml", "yml", "json", "toml", "ini", "cfg", "conf", "pyi"),
    *("sh", "bash", "slurm", "sbatch", "mk", "md", "rst"),
)
DATA_NAMES = ("[Mm]akefile", "GNUmakefile", "README*", "[Rr]eadme*")
WATCHERS = [
    types.FileSystemWatcher("**/*.{py,ipynb}"),
    types.FileSystemWatcher(f"**/*.{{{','.join(DATA_SUFFIXES)}}}"),
    *(types.FileSystemWatcher(f"**/{name}") for name in (*SETTINGS_FILES, *DATA_NAMES)),
    # When a folder is moved or deleted, only the folder is reported.
    types.FileSystemWatcher("**/*", types.WatchKind.Create | types.WatchKind.Delete),
]
SECONDS_BETWEEN_DATA_CHANGES = 2.0

Change = tuple[Path, types.FileChangeType]


class Watcher:
    def __init__(self, checker: Checker, open_files: Container[Path]) -> None:
        self._checker, self._open = checker, open_files
        self._held: list[Change] | None = None  # changes to data, during the pause after the last ones

    def changed(self, changes: Sequence[Change]) -> None:
        changes = [change for change in changes if {".git", "__pycache__"}.isdisjoint(change[0].parts)]
        self._pass_on([change for change in changes if self._may_change_code(*change)])
        data = [change for change in changes if _is_data(change[0])]
        if self._held is not None:
            self._held += data
        else:
            self._release(data)

    def _release(self, data: list[Change]) -> None:
        self._pass_on(data)
        self._held = None
        if data:
            self._held = []
            asyncio.get_running_loop().call_later(SECONDS_BETWEEN_DATA_CHANGES, self._release, self._held)

    def _pass_on(self, changes: Sequence[Change]) -> None:
        if changes:
            rearranged = any(kind != types.FileChangeType.Changed for _, kind in changes)
            self._checker.changed_on_disk(list(dict.fromkeys(path for path, _ in changes)), rearranged=rearranged)

    def _may_change_code(self, path: Path, kind: types.FileChangeType) -> bool:
        if path.suffix in SUFFIXES:
            return path not in self._open or kind != types.FileChangeType.Changed
        if kind == types.FileChangeType.Deleted:
            # It may have been a folder, also one such as `v1.2`.
            return not path.suffix[1:2].isalpha()
        return os.path.isdir(path)


def _is_data(path: Path) -> bool:
    return path.suffix[1:] in DATA_SUFFIXES or any(fnmatchcase(path.name, name) for name in DATA_NAMES)
