"""The texts that are analysed, their trees, and where imports lead.

The analysis sees the disk through `Files` alone, so that the cache can tell what a result rests on.
"""

from __future__ import annotations

import os
import re
import sys
from collections import OrderedDict
from pathlib import Path

from gradguard.interpreter.modules import Location
from gradguard.interpreter.outline import Outline, folded
from gradguard.limits import LIMITS
from gradguard.project.import_lines import Import, imports_in
from gradguard.project.survey import Survey
from gradguard.source.discovery import INSTALLED, import_root, python_files
from gradguard.source.environment import Environment
from gradguard.source.files import read_source
from gradguard.source.settings import Settings
from gradguard.source.text import Source, SourceError

# A tree takes about twenty times the memory of its text.
MAX_PARSED_CHARACTERS = 5_000_000
_WORD = re.compile(r"[A-Za-z][\w-]*")
_COMMENT = re.compile(r"#.*")
_METHOD = re.compile(r" def (\w+)")


class Files:
    def __init__(self, root: Path | None, settings: Settings, environment: Environment) -> None:
        self.root, self.settings, self.environment = root, settings, environment
        self.open: dict[Path, Source] = {}
        self.layout = 0  # moves when a file appears or goes, which may send an import elsewhere
        self._parsed: OrderedDict[Path, Survey] = OrderedDict()
        self._size = 0
        self._stamps: dict[Path, int] = {}
        self._errors: dict[Path, SourceError] = {}
        self._listings: dict[Path, frozenset[str]] = {}
        self._locations: dict[tuple[Path, str], Location | None] = {}
        self._methods: dict[Path, frozenset[str]] = {}
        self._writers: dict[Path, frozenset[str]] = {}
        self._imports: dict[Path, tuple[Import, ...]] = {}
        self._imported: dict[Path, list[Path]] = {}
        self._folded: dict[Path, str] = {}
        self._words: dict[Path, frozenset[str]] = {}
        self._added: dict[Path, list[Path]] = {}
        self._owned: dict[Path, bool] = {}
        self._resolved: dict[tuple[str, int, Path], Location | None] = {}
        self._search_paths: dict[Path, list[Path]] = {}

    def set_text(self, path: Path, text: str | None) -> None:
        if text is None:
            self.restore(path, None)
        elif path not in self.open or self.open[path].text != text:
            self.restore(path, Source(path, text))

    def restore(self, path: Path, source: Source | None, survey: Survey | None = None) -> None:
        appears_or_goes = (path in self.open) == (source is None) and not os.path.exists(path)
        self.forget(path)
        self.open.pop(path, None)
        if source is not None:
            self.open[path] = source
        if survey is not None:
            self._keep(path, survey)
        if appears_or_goes:
            self._forget_layout()

    def changed_on_disk(self, path: Path) -> None:
        for known in [known for known in (*self._stamps, *self._errors) if known.is_relative_to(path)]:
            if known not in self.open:
                self.forget(known)
        listing = self._listings.get(path.parent)
        if listing is None and path.suffix not in (".py", ".ipynb") and os.path.isfile(path):
            return  # a training run rewrites its logs all the time
        if listing is None or (path.name in listing) != os.path.exists(path) or not os.path.isfile(path):
            self._forget_layout()

    def forget(self, path: Path) -> None:
        if survey := self._parsed.pop(path, None):
            self._size -= len(survey.outline.source.text)
        self._stamps.pop(path, None)
        self._errors.pop(path, None)
        self._writers.pop(path, None)
        self._methods.pop(path, None)
        self._imports.pop(path, None)
        self._imported.pop(path, None)
        self._folded.pop(path, None)
        self._words.pop(path, None)
        self._added.pop(path, None)

    def source(self, path: Path) -> Source:
        """Raises SourceError."""
        return self.open.get(path) or (self._parsed[path].outline.source if path in self._parsed else read_source(path))

    def text(self, path: Path) -> str:
        """Empty for a file that cannot be read."""
        try:
            text = self.source(path).text
        except SourceError:
            text = ""
        self._stamps.setdefault(path, hash(text))
        return text

    def data(self, path: Path) -> str | None:
        """The text of a file that is not code. None if it cannot be read, or is huge."""
        if path not in self.open and not (os.path.isfile(path) and os.path.getsize(path) <= LIMITS.data_characters):
            self._stamps.setdefault(path, hash(""))
            return None
        try:
            text = self.source(path).text
        except SourceError:
            text = None
        self._stamps.setdefault(path, hash(text or ""))
        return text

    def is_inside(self, path: Path, script: Path) -> bool:
        """Whether a script's data file belongs to the project. Nothing outside it is read."""
        return Path(os.path.normpath(path)).is_relative_to(self.root or script.parent)

    def parsed(self, path: Path) -> Survey | None:
        return self._parsed.get(path)

    def survey(self, path: Path) -> Survey:
        """Raises SourceError."""
        if path in self._parsed:
            self._parsed.move_to_end(path)
            return self._parsed[path]
        if path in self._errors:
            raise self._errors[path].with_traceback(None)
        try:
            survey = Survey(Outline(self.source(path), "project" if self.is_own(path) else "package"))
        except SourceError as error:
            self._errors[path] = error
            raise
        self._keep(path, survey)
        return survey

    def try_survey(self, path: Path) -> Survey | None:
        try:
            return self.survey(path)
        except SourceError:
            return None

    def stamp(self, path: Path) -> int:
        """Changes when the file's text does."""
        if path not in self._stamps:
            self.text(path)
        return self._stamps[path]

    def imports(self, path: Path) -> tuple[Import, ...]:
        if path not in self._imports:
            self._imports[path] = tuple(imports_in(self.text(path)))
        return self._imports[path]

    def imported_by(self, path: Path) -> list[Path]:
        """The project's files that this one imports."""
        if path not in self._imported:
            found: dict[Path | None, None] = {}
            for statement in self.imports(path):
                if location := self.resolve(statement.module, statement.level, path):
                    found[location.file] = None
                    for name in statement.names if location.folder else ():
                        inner = self.find_in(location.folder, name) if location.folder else None
                        found[inner.file if inner else None] = None
            self._imported[path] = [file for file in found if file and file != path and self.is_own(file)]
        return self._imported[path]

    def words(self, path: Path) -> frozenset[str]:
        """Of a data file, however they are spelt."""
        if path not in self._words:
            self._words[path] = frozenset(map(folded, _WORD.findall(_COMMENT.sub("", self.data(path) or ""))))
        return self._words[path]

    def folded_text(self, path: Path) -> str:
        """Its name and text, to search for a name however it is spelt."""
        if path not in self._folded:
            self._folded[path] = folded(f"{path.stem}\n{self.text(path)}")
        return self._folded[path]

    def neighbours(self, path: Path) -> list[Path]:
        return [path.with_name(name) for name in sorted(self.listing(path.parent)) if name.endswith(".py")]

    def method_names(self, path: Path) -> frozenset[str]:
        if path not in self._methods:
            self._methods[path] = frozenset(_METHOD.findall(self.text(path)))
        return self._methods[path]

    def argument_writers(self, path: Path) -> frozenset[str]:
        """The file's classes and functions that write to what they are handed."""
        if path not in self._writers:
            survey = self.try_survey(path)
            units = survey.units.values() if survey else ()
            self._writers[path] = frozenset(unit.name for unit in units if survey and survey.writes_arguments(unit))
        return self._writers[path]

    def python_files(self) -> list[Path]:
        return python_files(self.root, self.settings) if self.root else []

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)

    def is_package(self, folder: Path) -> bool:
        return "__init__.py" in self.listing(folder)

    def is_own(self, path: Path) -> bool:
        if path not in self._owned:
            inside = self.root is not None and path.is_relative_to(self.root)
            self._owned[path] = INSTALLED.isdisjoint(
                (path.relative_to(self.root) if inside and self.root else path).parts
            )
        return self._owned[path] or path in self.open

    def find(self, name: str, importer: Path, installed: bool = True) -> Location | None:
        """A top-level module, as this file would import it."""
        namespace = None
        for folder in (*self._added_paths(importer), *self._own_search_path(importer)):
            if name in sys.stdlib_module_names and self.is_package(folder):
                continue  # a package's own `logging.py` does not hide the real one
            location = self.find_in(folder, name)
            if location and location.file == importer and importer.name != "__init__.py":
                continue  # `utils/model.py` means another `model`
            if location and location.file:
                return location
            namespace = namespace or location
        if namespace is None and self.is_own(importer):
            # A folder with no `__init__.py` that its own files import by name.
            namespace = next((Location(None, above) for above in importer.parents[:3] if above.name == name), None)
        for folder in self.environment.search_path if installed else ():
            if (location := self.find_in(folder, name)) and (location.file or not namespace):
                return location
        target = self.environment.redirects.get(name)
        if target and (installed or (self.root and target.is_relative_to(self.root))):
            return self.find_in(target.parent, target.name) or namespace
        return namespace

    def find_in(self, folder: Path, name: str) -> Location | None:
        key = (folder, name)
        if key not in self._locations:
            names, location = self.listing(folder), None
            is_folder = name in names and os.path.isdir(folder / name)
            if is_folder and "__init__.py" in self.listing(folder / name):
                location = Location(folder / name / "__init__.py", folder / name)
            elif f"{name}.py" in names:
                location = Location(folder / f"{name}.py", None)
            elif is_folder:
                location = Location(None, folder / name)
            self._locations[key] = location
        return self._locations[key]

    def resolve(self, dotted: str, level: int, importer: Path) -> Location | None:
        """A module of the project."""
        if self._added_paths(importer) or dotted.partition(".")[0] == importer.stem:
            return self._resolve(dotted, level, importer)
        key = (dotted, level, importer.parent)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(dotted, level, importer)
        return self._resolved[key]

    def _resolve(self, dotted: str, level: int, importer: Path) -> Location | None:
        names = dotted.split(".") if dotted else []
        location: Location | None
        if level:
            folder = importer.parents[min(level, len(importer.parents)) - 1]
            location = self.find_in(folder.parent, folder.name) or Location(None, folder)
        else:
            location = self.find(names.pop(0), importer, installed=False) if names else None
        for name in names:
            location = self.find_in(location.folder, name) if location and location.folder else None
        return location

    def _added_paths(self, importer: Path) -> list[Path]:
        if importer not in self._added:
            survey = self.try_survey(importer) if "sys.path" in self.text(importer) else None
            self._added[importer] = survey.added_paths if survey else []
        return self._added[importer]

    def _own_search_path(self, importer: Path) -> list[Path]:
        folder = importer.parent
        if folder not in self._search_paths:
            top, root = import_root(importer), self.root
            between = [above for above in top.parents if root and above.is_relative_to(root)]
            own = [*self.settings.source_roots, *between, *([root, root / "src"] if root else [])]
            # A module of a package does not see its siblings by their bare names, unless it is run as a script.
            order = [top, *own, folder] if self.is_own(importer) else [top]
            self._search_paths[folder] = list(dict.fromkeys(order))
        return self._search_paths[folder]

    def listing(self, folder: Path) -> frozenset[str]:
        if folder not in self._listings:
            try:
                names = os.listdir(folder)
            except OSError:
                names = []
            self._listings[folder] = frozenset([*names, *(path.name for path in self.open if path.parent == folder)])
        return self._listings[folder]

    def _keep(self, path: Path, survey: Survey) -> None:
        self._parsed[path] = survey
        self._stamps[path] = hash(survey.outline.source.text)
        self._size += len(survey.outline.source.text)
        while self._size > MAX_PARSED_CHARACTERS and len(self._parsed) > 1:
            self._size -= len(self._parsed.popitem(last=False)[1].outline.source.text)

    def _forget_layout(self) -> None:
        self.layout += 1
        self._listings.clear()
        self._locations.clear()
        self._resolved.clear()
        self._imported.clear()
        self._search_paths.clear()
