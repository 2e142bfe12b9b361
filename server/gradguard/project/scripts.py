"""The workspace's training scripts, and the files that each one imports."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gradguard.project.imports import ImportIndex

MAX_IMPORT_DEPTH = 5
MAX_IMPORTED_FILES = 150
LARGE_LIBRARY_FILES = 40


class Reach(NamedTuple):
    trains: bool
    depths: dict[Path, int]  # how many imports away each file is
    gathered: dict[str, Path]  # names taken from large packages, whose files are not followed


class Scripts:
    def __init__(self, index: ImportIndex) -> None:
        self.index = index
        self._version = (-1, -1)
        self._reaches: dict[Path, Reach] = {}
        self._training: list[Path] | None = None

    def reach(self, script: Path) -> Reach:
        self._refresh()
        if script not in self._reaches:
            self._reaches[script] = self._follow(script)
        return self._reaches[script]

    def above(self, path: Path, names: list[str]) -> list[Path]:
        """The scripts that train and import this file, or one of these names of it; nearest first."""
        self.index.scan()
        self._refresh()
        if self._training is None:
            self._training = [script for script in self.index.runnable() if self.reach(script).trains]
        wanted, found = set(names), []
        for script in self._training:
            reach = self.reach(script)
            if path in reach.depths:
                found.append((reach.depths[path], script))
            elif any(path.is_relative_to(reach.gathered[name]) for name in wanted & reach.gathered.keys()):
                found.append((MAX_IMPORT_DEPTH, script))
        return [script for _, script in sorted(found) if script != path]

    def _refresh(self) -> None:
        version = self.index.version(), self.index.files.layout
        if version != self._version:
            self._version, self._reaches, self._training = version, {}, None

    def _follow(self, script: Path) -> Reach:
        index, depths, level = self.index, {script: 0}, [script]
        gathered: dict[str, Path] = {}
        for depth in range(1, MAX_IMPORT_DEPTH + 1):
            index.poll()
            below = []
            for path in level:
                for other in index.imported_by(path):
                    if index.is_hub(other):
                        names = (name for found in index.summary(path).imports for name in found.names)
                        gathered.update(dict.fromkeys(names, other.parent))
                    elif other not in depths and len(depths) < MAX_IMPORTED_FILES:
                        depths[other] = depth
                        below.append(other)
            level = below
        # Far enough into a large library, something always trains.
        limit = (
            MAX_IMPORT_DEPTH
            if len(depths) < LARGE_LIBRARY_FILES and not gathered
            else 2
            if len(depths) < MAX_IMPORTED_FILES
            else 1
        )
        near = [path for path, depth in depths.items() if depth <= limit]
        return Reach(any(index.summary(path).trains for path in near), depths, gathered)
