"""Loads modules for one run, and notes which of their names it read."""

from __future__ import annotations

import os
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from gradguard.interpreter.modules import EVERYTHING, Location
from gradguard.interpreter.outline import Outline, folded
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.survey import Survey


class Reader:
    """The interpreter's loader for one run: it notes what the run depends on."""

    def __init__(self, files: Files, home: Outline) -> None:
        self.files, self.home = files, home
        self.names: dict[Path, set[str]] = defaultdict(set)
        self.outlines: dict[Path, Outline] = {home.source.path: home}
        self._with_torch: list[Path] = []
        self._imported: dict[Path, None] = {}  # the deferred modules, and all that they import

    def find(self, name: str, importer: Path) -> Location | None:
        found = self.files.find(name, importer, installed=False)
        # A script's folder, and what it adds to the path, serve the modules that it imports too.
        own = self.files.is_own(importer) and not (found and found.file)
        found = (self.files.find(name, self.home.source.path, installed=False) if own else None) or found
        return found if found and found.file else self.files.find(name, importer) or found

    def find_in(self, folder: Path, name: str) -> Location | None:
        return self.files.find_in(folder, name)

    def find_own(self, dotted: str, level: int, importer: Path) -> Location | None:
        location = self.files.resolve(dotted, level, importer)
        if location is None and not level:
            location = self.files.resolve(dotted, level, self.home.source.path)
        return location if location and location.file and self.files.is_own(location.file) else None

    def mentioning(self, key: str, started: list[Path], deferred: list[Location]) -> list[Location]:
        pending = [location.file for location in deferred if location.file and location.file not in self._imported]
        while pending:
            if (path := pending.pop()) not in self._imported:
                self._imported[path] = None
                pending += self.files.imported_by(path)
        wanted, found = folded(key), []
        for path in {**dict.fromkeys(started), **self._imported}:
            self.names[path].add(EVERYTHING)
            if wanted in self.files.folded_text(path):
                found.append(Location(path, path.parent if path.name == "__init__.py" else None))
        return found

    def dotted_name(self, path: Path) -> str:
        packages = takewhile(self.files.is_package, path.parents)
        return ".".join(reversed([path.stem, *(folder.name for folder in packages)]))

    def outline(self, path: Path) -> Outline | None:
        self.names[path].add("*")
        survey = self.files.try_survey(path)
        if survey is None or not (survey.uses_torch or survey.outline.origin == "project" or self._is_glue(survey)):
            return None
        self.outlines[path] = survey.outline
        self._with_torch += [path] if survey.uses_torch else []
        return survey.outline

    def _is_glue(self, survey: Survey) -> bool:
        """An installed file that never mentions torch, but that ties together or serves those which do."""
        path, is_short = survey.path, len(survey.outline.source.text) < LIMITS.helper_characters
        return path.name == "__init__.py" or (
            is_short and any(other.parent == path.parent for other in self._with_torch)
        )

    def read_data(self, path: Path) -> str | None:
        if not self.files.is_inside(path, self.home.source.path):
            return None
        self.names[path].add(EVERYTHING)
        return self.files.data(path)

    def list_folder(self, folder: Path) -> list[str] | None:
        is_listed = self.files.is_inside(folder, self.home.source.path) and os.path.isdir(folder)
        return sorted(self.files.listing(folder)) if is_listed else None

    def neighbours_defining(self, method: str) -> list[Survey]:
        paths = self.files.neighbours(self.home.source.path)
        paths = paths if len(paths) <= LIMITS.neighbours else [self.home.source.path]
        found = [path for path in paths if method in self.files.method_names(path)]
        for path in found:
            self.names[path].add(EVERYTHING)
        return list(filter(None, map(self.files.try_survey, found)))

    def may_define(self, module: str, level: int, importer: Path, name: str) -> bool:
        location = self.files.resolve(module, level, importer)
        if location is None or location.file is None or location.folder or self.files.parsed(location.file):
            return True
        self.names[location.file].add("*")
        text = self.files.text(location.file)
        return name in text or "import *" in text

    def note_read(self, outline: Outline, name: str) -> None:
        if outline.origin != "stub":
            self.names[outline.source.path].add(name)
