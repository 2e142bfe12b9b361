"""Which files of the workspace import which, read from their text. It preselects, and decides nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gradguard.libraries import priors
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.import_lines import Import
from gradguard.project.writes import may_differentiate

_RUNS = re.compile(r"\n(if __name__|for |while |with |try:|[\w.]+\(|[\w, ]+ = (?!logging|TypeVar)[\w.]+\()")
_MAIN = re.compile(r"if (__name__ *==|.__main__. *==)")
_CALLS = re.compile(r"\n(main|train|run)\w*\(")
_TRAINS_AT_TOP = re.compile(r"\n(for |while |with |\w.*\.(backward|fit)\()")
_NOT_A_CALL = re.compile(r"[#`]|>>>|def $|(?<!manual)_$")
_TRAINERS = {"lightning": (".fit(", "LightningCLI"), "Trainer": (".train(",), "Runner": (".train(",)}
_COMPUTED_IMPORTS = ("__import__", "hydra", "LightningCLI", "mmengine", "mmcv", "importlib")
QUICK_SCAN_FILES = 300


class Summary(NamedTuple):
    imports: tuple[Import, ...]
    trains: bool
    may_run: bool
    imports_by_name: bool
    may_start_training: bool  # in some other file


class ImportIndex:
    def __init__(self, files: Files, poll: Callable[[], None]) -> None:
        self.files, self.poll = files, poll
        self._summaries: dict[Path, Summary] = {}
        self._by_word: dict[str, set[Path]] = defaultdict(set)
        self._edited: dict[Path, Summary | None] = {}
        self._version = 0
        self._pending: list[Path] | None = None

    @property
    def ready(self) -> bool:
        return len(self._unread()) <= QUICK_SCAN_FILES

    def scan(self) -> None:
        pending = self._unread()
        while pending:
            self.poll()
            self.summary(pending[-1])
            pending.pop()

    def changed(self, path: Path, on_disk: bool) -> None:
        for known in [path] if not on_disk else [known for known in self._summaries if known.is_relative_to(path)]:
            before = self._summaries.pop(known, None)
            self._edited.setdefault(known, before)
        if on_disk:
            self._version += 1
            self._pending = None
        elif self._pending is not None and self.files.is_own(path):
            self._pending.append(path)

    def summary(self, path: Path) -> Summary:
        if path not in self._summaries:
            text = self.files.text(path)
            summary = self._summaries[path] = Summary(
                self.files.imports(path),
                _may_train(text),
                self._may_run(path, text),
                any(mark in text for mark in _COMPUTED_IMPORTS),
                self._may_run(path, text) and priors.mentions_training(path.stem + text),
            )
            for found in summary.imports:
                for word in (*found.module.split("."), *found.names):
                    self._by_word[word].add(path)
        return self._summaries[path]

    def imported_by(self, path: Path) -> list[Path]:
        return self.files.imported_by(path)

    def importers_of(self, path: Path, names: list[str], using: str | None = None) -> list[Path]:
        """The files that import this one, or one of these names from a package above it; perhaps for one name."""
        self.scan()
        stem = path.parent.name if path.name == "__init__.py" else path.stem
        direct = {other for other in self._by_word.get(stem, ()) if path in self.imported_by(other)}
        if using:
            direct = {other for other in direct if self._may_use(other, stem, using)}
        for name in names:
            for other in self._by_word.get(name, set()) - direct:
                for statement in self.summary(other).imports:
                    location = (
                        self.files.resolve(statement.module, statement.level, other)
                        if name in statement.names
                        else None
                    )
                    if location and location.folder and path.is_relative_to(location.folder):
                        direct.add(other)
        return sorted(direct - {path})

    def _may_use(self, path: Path, module: str, name: str) -> bool:
        return path.name != "__init__.py" and any(
            module in found.names
            or (found.module.endswith(module) and (not found.names or {name, "*"} & {*found.names}))
            for found in self.summary(path).imports
        )

    def runnable(self) -> list[Path]:
        return sorted(path for path, summary in self._summaries.items() if summary.may_run)

    def version(self) -> int:
        """Moves when some file's imports, or whether it trains or runs, have changed."""
        while self._edited:
            path, before = self._edited.popitem()
            self._version += self.summary(path) != before
        return self._version

    def _may_run(self, path: Path, text: str) -> bool:
        """A module of a package is run only if it says so. Another file is if its top level does anything."""
        if "unittest.main(" in text or "pytest.main(" in text:
            return False
        if path.suffix == ".ipynb" or _MAIN.search(text):
            return True
        if not self.files.is_package(path.parent):
            return bool(_RUNS.search("\n" + text))
        return path.name != "__init__.py" and bool(
            _CALLS.search(text) or (_may_train(text) and _TRAINS_AT_TOP.search(text))
        )

    def is_hub(self, path: Path) -> bool:
        return path.name == "__init__.py" and len(self.summary(path).imports) > LIMITS.hub_imports

    def _unread(self) -> list[Path]:
        if self._pending is None:
            paths = [*self.files.python_files(), *self.files.open]
            self._pending = [path for path in paths if path not in self._summaries]
        return self._pending


def _may_train(text: str) -> bool:
    through_trainers = (call for name, calls in _TRAINERS.items() if name in text for call in calls)
    for word in ("backward(", *through_trainers):
        at = text.find(word)
        while at >= 0:
            if not _NOT_A_CALL.search(text, text.rfind("\n", 0, at) + 1, at):
                return True
            at = text.find(word, at + 1)
    return may_differentiate(text)
