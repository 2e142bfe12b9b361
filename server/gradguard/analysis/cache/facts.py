"""Notes what the analysis asks about the files, so that a later process can ask again and compare."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradguard.analysis.cache.plain import canonical
from gradguard.project.files import Files
from gradguard.project.launches import Launch, Launches
from gradguard.source.cells import Cells
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings
from gradguard.source.text import Source, SourceError

Question = tuple[Any, ...]  # the name of a method of `Files`, and its arguments
Facts = dict[Question, object]

# Each method of `Files` is in one of these. The first kind's answer follows from the text of its one argument.
OF_ONE_TEXT = frozenset(
    {"source", "text", "survey", "try_survey", "imports", "folded_text", "method_names", "argument_writers"}
)
ASKED_AGAIN = frozenset(
    {"data", "words", "imported_by", "neighbours", "listing", "python_files", "is_folder", "is_package"}
    | {"find", "find_in", "resolve"}
)
NOT_OF_THE_DISK = frozenset(
    {"set_text", "restore", "changed_on_disk", "forget", "stamp", "parsed", "is_inside", "is_own"}
)

_VERSION, _LAUNCHES = "version", "launches"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class WatchedFiles(Files):
    def __init__(self, root: Path | None, settings: Settings, environment: Environment) -> None:
        super().__init__(root, settings, environment)
        self._versions: dict[Path, str] = {}  # of each text, as it was first read
        self._facts: Facts | None = None

    @contextmanager
    def watching(self, facts: Facts | None) -> Iterator[None]:
        """Adds to `facts` what is asked meanwhile, and passes that on to whoever was watching before."""
        outer, self._facts = self._facts, facts
        try:
            yield
        finally:
            self._facts = outer
            if facts and outer is not None:
                merge(outer, facts)

    def hold(self, facts: Facts) -> bool:
        """Whether each question still gets its answer. If so, they count as asked."""
        with self.watching(None):
            holds = all(self._answer(*question) == answer for question, answer in facts.items())
        if holds and self._facts is not None:
            merge(self._facts, facts)
        return holds

    def are_saved(self, facts: Facts) -> bool:
        """Whether the open texts among these are the same on disk."""
        on_disk = WatchedFiles(self.root, self.settings, self.environment)
        paths = (path for path in self.open if (_VERSION, path) in facts or ("data", path) in facts)
        return all(on_disk.version(path) == self.version(path) for path in paths)

    def version(self, path: Path) -> str:
        if path not in self._versions:
            with self.watching(None):
                self.text(path)
        return self._versions[path]

    def launches(self) -> list[Launch]:
        return Launches(self).all()

    def source(self, path: Path) -> Source:
        is_in_memory = path in self.open or self.parsed(path) is not None
        try:
            source = super().source(path)
        except SourceError as error:
            self._note_version(path, [error.message, error.line])
            raise
        if not is_in_memory or path not in self._versions:
            cells = list(source.cells) if isinstance(source, Cells) else None
            self._note_version(path, [digest(source.text), cells, self.is_own(path)])
        return source

    def changed_on_disk(self, path: Path) -> None:
        for known in [known for known in self._versions if known.is_relative_to(path) and known not in self.open]:
            self.forget(known)
        super().changed_on_disk(path)

    def forget(self, path: Path) -> None:
        super().forget(path)
        self._versions.pop(path, None)

    def _note_version(self, path: Path, content: list[object]) -> None:
        version = digest(repr(content))
        if self._versions.setdefault(path, version) != version:
            self._versions[path] = _never_again()

    def _answer(self, name: str, *arguments: Any) -> object:
        is_known = name in ASKED_AGAIN or name in (_VERSION, _LAUNCHES)
        return _summary(getattr(self, name)(*arguments)) if is_known else _never_again()


def note_launches(facts: Facts, launches: list[Launch]) -> None:
    """Those that a check went by. They rest on more of the disk than `Files` sees."""
    _note(facts, (_LAUNCHES,), _summary(launches))


def merge(facts: Facts, more: Facts) -> None:
    for question, answer in more.items():
        _note(facts, question, answer)


def _note(facts: Facts, question: Question, answer: object) -> None:
    if facts.setdefault(question, answer) != answer:
        facts[question] = _never_again()


def _never_again() -> str:
    """The answer to a question that got two answers, as when a file changes while it is being checked."""
    return uuid.uuid4().hex


def _summary(answer: object) -> object:
    """What can be long is kept as a hash."""
    if isinstance(answer, str):
        return digest(answer)
    return digest(canonical(answer)) if isinstance(answer, list | frozenset) else answer


def _watched(name: str) -> Callable[..., object]:
    method, code = getattr(WatchedFiles, name), getattr(Files, name).__code__
    parameters = code.co_varnames[1 : code.co_argcount]

    def ask(files: WatchedFiles, *arguments: Any, **keywords: Any) -> object:
        facts = files._facts
        if facts is None:
            return method(files, *arguments, **keywords)
        arguments += tuple(keywords[each] for each in parameters[len(arguments) :] if each in keywords)
        files._facts = None  # what it asks in turn is asked again with it
        is_interrupted = False
        try:
            answer = method(files, *arguments)
        except KeyboardInterrupt:
            is_interrupted = True  # reading the file again could block
            raise
        finally:
            if name in OF_ONE_TEXT and not is_interrupted:
                _note(facts, (_VERSION, arguments[0]), _summary(files.version(arguments[0])))
            files._facts = facts
        if name in ASKED_AGAIN:
            _note(facts, (name, *arguments), _summary(answer))
        return answer

    return ask


for _name in OF_ONE_TEXT | ASKED_AGAIN:
    setattr(WatchedFiles, _name, _watched(_name))
