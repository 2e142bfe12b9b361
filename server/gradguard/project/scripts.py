"""The workspace's scripts, and the files that each one imports. This only preselects: a run decides."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gradguard.libraries import priors
from gradguard.limits import LIMITS
from gradguard.project.imports import ImportIndex
from gradguard.project.launches import Launches


class Reach(NamedTuple):
    trains: bool
    depths: dict[Path, int]  # how many imports away each file is
    gathered: dict[str, Path]  # names taken from large packages, whose files are not followed
    is_open: bool  # it also imports modules by computed names
    may_start_training: bool  # a large library's exporters and servers do not
    near: int  # how many imports away it is likely to use what it imports


class Scripts:
    def __init__(self, index: ImportIndex) -> None:
        self.index, self.launches = index, Launches(index.files)
        self._version = (-1, -1)
        self._reaches: dict[Path, Reach] = {}
        self._training: list[Path] | None = None

    def reach(self, script: Path) -> Reach:
        self._refresh()
        if script not in self._reaches:
            self._reaches[script] = self._follow(script)
        return self._reaches[script]

    def may_train(self, script: Path) -> bool:
        reach = self.reach(script)
        is_named = any(launch.script == script for launch in self.index.files.settings.launches)
        is_likely = priors.is_training_script(script.stem) and reach.may_start_training
        return reach.trains or is_named or (reach.is_open and is_likely)

    def training(self) -> list[Path]:
        self.index.scan()
        self._refresh()
        if self._training is None:
            named = [launch.script for launch in self.index.files.settings.launches]
            self._training = list(filter(self.may_train, dict.fromkeys([*named, *self.index.runnable()])))
        return self._training

    def above(self, path: Path, names: list[str]) -> list[Path]:
        """The scripts that train and import this file, or one of these names of it; nearest first."""
        return self._importing(self.training(), path, names)

    def using(self, path: Path, names: list[str]) -> list[Path]:
        """The same, of those that do not train."""
        training = set(self.training())
        others = [script for script in self.index.runnable() if script not in training]
        found = self._importing(others, path, names)
        return [script for script in found if self._is_near(script, path, names)]

    def around(self, path: Path) -> list[Path]:
        """The scripts that train and could import this file by a computed name; nearest first."""
        found = [script for script in self.training() if script != path and self.reach(script).is_open]
        found = [script for script in found if self.reach(script).may_start_training]
        return sorted(found, key=lambda it: (not priors.is_training_script(it.stem), -_shared_folders(it, path)))

    def _importing(self, scripts: list[Path], path: Path, names: list[str]) -> list[Path]:
        wanted, found = set(names), []
        for script in scripts:
            reach = self.reach(script)
            is_incidental = not priors.is_training_script(script.stem)
            if path in reach.depths:
                found.append((is_incidental, reach.depths[path], script))
            elif any(path.is_relative_to(reach.gathered[name]) for name in wanted & reach.gathered.keys()):
                found.append((is_incidental, LIMITS.import_depth, script))
        return [script for *_, script in sorted(found) if script != path]

    def _is_near(self, script: Path, path: Path, names: list[str]) -> bool:
        reach = self.reach(script)
        if path in reach.depths:
            return reach.depths[path] <= reach.near
        return any(name in names for found in self.index.summary(script).imports for name in found.names)

    def _refresh(self) -> None:
        version = self.index.version(), self.index.files.layout
        if version != self._version:
            self._version, self._reaches, self._training = version, {}, None

    def _follow(self, script: Path) -> Reach:
        index, depths, level = self.index, {script: 0}, [script]
        gathered: dict[str, Path] = {}
        for depth in range(1, LIMITS.import_depth + 1):
            index.poll()
            below = []
            for path in level:
                for other in index.imported_by(path):
                    if index.is_hub(other):
                        names = (name for found in index.summary(path).imports for name in found.names)
                        gathered.update(dict.fromkeys(names, other.parent))
                    elif other not in depths and len(depths) < LIMITS.imported_files:
                        depths[other] = depth
                        below.append(other)
            level = below
        # Any script of a large library imports some file with a backward, so there it must be near.
        is_small = len(depths) < LIMITS.large_library and not gathered
        limit = LIMITS.import_depth if is_small else 2 if len(depths) < LIMITS.imported_files else 1
        near = [index.summary(path) for path, depth in depths.items() if depth <= limit]
        is_open = bool(gathered) or any(index.summary(path).imports_by_name for path in depths)
        own = index.summary(script)
        may_start = is_small or own.trains or own.may_start_training
        trains = may_start and any(summary.trains for summary in near)
        return Reach(trains, depths, gathered, is_open, may_start, limit)


def _shared_folders(first: Path, second: Path) -> int:
    return sum(first.is_relative_to(folder) for folder in second.parents)
