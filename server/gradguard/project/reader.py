"""Loads modules for one run, and notes which of their names it read."""

from __future__ import annotations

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

    def __init__(self, files: Files, home: Outline, search_path: list[Path]) -> None:
        self.files, self.home = files, home
        self.is_script = False
        self._search_path = search_path  # grows as the run adds to `sys.path`
        self.names: dict[Path, set[str]] = defaultdict(set)
        self.outlines: dict[Path, Outline] = {home.source.path: home}
        self._imported: dict[Path, None] = {}  # the deferred modules, and all that they import
        self._with_layers: set[Path] = set()  # the folders in which a file that uses torch was read

    def find(self, name: str, importer: Path) -> Location | None:
        script = self.home.source.path
        if self.is_script and script.name == f"{name}.py" and not self.files.is_package(script.parent):
            return Location(script, None)  # it imports itself, so that pickles name its classes by its name
        found = self.files.find(name, importer, installed=False)
        # A script's folder, and what it adds to the path, serve the modules that it imports too.
        own = self.files.is_own(importer) and not (found and found.file)
        if self.is_script and found and found.file and found.file.parent == importer.parent:
            own = self.files.is_own(importer)  # an imported module's own folder is not on the path
        from_home = self.files.find(name, self.home.source.path, installed=False) if own else None
        found = from_home if from_home and (from_home.file or not (found and found.file)) else found
        found = (self._find_added([name]) if own and not (found and found.file) else None) or found
        return found if found and found.file else self.files.find(name, importer) or found

    def _find_added(self, names: list[str]) -> Location | None:
        for folder in self._search_path:
            location: Location | None = Location(None, folder)
            for name in names:
                location = self.find_in(location.folder, name) if location and location.folder else None
            if location and self.files.is_inside(folder, self.home.source.path):
                return location
        return None

    def find_in(self, folder: Path, name: str) -> Location | None:
        return self.files.find_in(folder, name)

    def find_own(self, dotted: str, level: int, importer: Path) -> Location | None:
        location = self.files.resolve(dotted, level, importer)
        if location is None and not level:
            location = self.files.resolve(dotted, level, self.home.source.path) or self._find_added(dotted.split("."))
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
        if survey is None or not (survey.uses_torch or survey.outline.origin == "project" or self._is_helper(path)):
            return None
        if survey.uses_torch:
            self._with_layers.add(path.parent)
        self.outlines[path] = survey.outline
        return survey.outline

    def _is_helper(self, path: Path) -> bool:
        """An installed package's layers lean on the plain Python beside them."""
        return path.name == "__init__.py" or path.parent in self._with_layers

    def read_data(self, path: Path) -> str | None:
        if not self.files.is_inside(path, self.home.source.path):
            return None
        self.names[path].add(EVERYTHING)
        return self.files.data(path)

    def list_folder(self, folder: Path) -> list[str] | None:
        is_listed = self.files.is_inside(folder, self.home.source.path) and self.files.is_folder(folder)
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
