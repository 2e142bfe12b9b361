"""Runs an entry point, and boils the run down to plain data that can be kept."""

from __future__ import annotations

import gc
import logging
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from gradguard.analysis.entries import Entry, Start
from gradguard.analysis.files import Files
from gradguard.analysis.results import Run
from gradguard.analysis.spots import users_site
from gradguard.analysis.stories import Teller
from gradguard.analysis.survey import Survey
from gradguard.autograd.digest import Digest
from gradguard.interpreter.conditions import Logic, OutOfBudget
from gradguard.interpreter.frames import Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import EVERYTHING, Location, Module
from gradguard.interpreter.outline import Outline, first_line
from gradguard.libraries.catalog import Catalog
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import Input
from gradguard.rules.story import Story

_log = logging.getLogger(__name__)
Line = tuple[Path, int]
# In steps of the interpreter, so that results repeat. A long definition earns more.
BUDGETS = {"script": 600_000, "class": 30_000, "function": 10_000, "method": 20_000}
STEPS_PER_LINE = 40
MAX_NEIGHBOURS = 20
MANY_SETTINGS = 8
MAX_TESTS, MAX_TESTS_IN_SCRIPT = 16, 28
MAX_PACKAGE_TEXT = 2500  # a longer `__init__.py` belongs to a library, too large to import as a whole


class Reader:
    """The interpreter's loader for one run: it notes what the run depends on."""

    def __init__(self, files: Files, home: Outline) -> None:
        self.files, self.home = files, home
        self.names: dict[Path, set[str]] = defaultdict(set)
        self.outlines: dict[Path, Outline] = {home.source.path: home}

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
        if location is None or location.file is None or not self.files.is_own(location.file):
            return None
        return None if location.folder and len(self.files.text(location.file)) > MAX_PACKAGE_TEXT else location

    def outline(self, path: Path) -> Outline | None:
        self.names[path].add("*")
        survey = self.files.try_survey(path)
        if survey is None or not (
            survey.uses_torch or survey.outline.origin == "project" or path.name == "__init__.py"
        ):
            return None
        self.outlines[path] = survey.outline
        return survey.outline

    def neighbours_defining(self, method: str) -> list[Survey]:
        paths = self.files.neighbours(self.home.source.path)
        paths = paths if len(paths) <= MAX_NEIGHBOURS else [self.home.source.path]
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


def fingerprint(outline: Outline, names: frozenset[str]) -> int:
    """Of the statements that bind these names. The empty name stands for which config classes there are."""
    binders = outline.binders
    statements = {top if hasattr(inner, "value") else inner for name in names for top, inner in binders.get(name, ())}
    configs = tuple(name for name in binders if name.endswith("Config")) if "" in names else ()
    return hash((frozenset((first_line(statement), outline.text_of(statement)) for statement in statements), configs))


@dataclass
class Dependency:
    stamp: int
    names: frozenset[str] | None  # None: the whole text
    fingerprint: int


@dataclass
class Outcome:
    entry: Entry
    run: Run
    layout: int
    reads: dict[Path, Dependency] = field(default_factory=dict)
    stories: list[Story] = field(default_factory=list)
    visited: set[Line] = field(default_factory=set)  # the functions that were called, by their first line
    written: set[Line] = field(default_factory=set)  # writes to tensors
    latent: set[Line] = field(default_factory=set)  # writes that a caller could make harmful
    contested: set[Line] = field(default_factory=set)  # writes, with grad on, to something that was saved
    without_grad: set[Line] = field(default_factory=set)
    lost: set[Line] = field(default_factory=set)
    is_telling: bool = False  # its silence about a write counts: it ended, and its inputs needed grad
    ran_backward: bool = False
    ran_with_grad: bool = False
    values: tuple[int, ...] = ()
    reach: tuple[tuple[int, frozenset[int]], ...] = ()
    stepped: frozenset[int] = frozenset()


@dataclass
class Session:
    """A run that has ended, with its machine still at hand."""

    start: Start
    reader: Reader
    run: Run


def execute(
    files: Files, entry: Entry, poll: Callable[[], None], trace: bool = False, machine: Callable[..., Machine] = Machine
) -> Session:
    """A module with too many flags to follow gets a second try, with its defaults."""
    session = _execute(files, entry, poll, trace, machine, flags_vary=True)
    m = session.start.m
    settings = sum(variable.kind == "setting" for variable in m.logic.variables)
    if session.run.budget_hit and settings > MANY_SETTINGS and not tape_of(m).hazards:
        second = _execute(files, entry, poll, trace, machine, flags_vary=False)
        second.run = replace(second.run, budget_hit=True)
        for path, names in session.reader.names.items():
            second.reader.names[path] |= names
        return second
    return session


def _execute(
    files: Files, entry: Entry, poll: Callable[[], None], trace: bool, machine: Callable[..., Machine], flags_vary: bool
) -> Session:
    survey = files.survey(entry.path)
    outline = survey.outline
    is_script = entry.kind == "script"
    folder = entry.path.parent if entry.path.name == "__init__.py" else None
    home = Module(outline, "__main__" if is_script else entry.path.stem, folder, lazy=not is_script)
    reader, catalog = Reader(files, outline), Catalog()
    reader.names[entry.path].add("*")
    unit = survey.units.get(entry.name)
    lines = (unit.node.end_lineno or 0) - unit.node.lineno if unit else len(outline.source.lines)
    budget = BUDGETS[entry.kind] + STEPS_PER_LINE * lines
    m = machine(home, reader, catalog, Logic(MAX_TESTS_IN_SCRIPT if is_script else MAX_TESTS), budget)
    m.poll, m.in_project = poll, lambda location: files.is_own(location.file or location.folder or entry.path)
    tape = catalog.start(m, files.environment.torch_version)
    run_of(m).flags_vary = flags_vary
    tape.digest = Digest(m) if trace else None
    start, name = Start(m, entry), f"{entry.path}:{entry.label or '<script>'}"
    try:
        start.run()
    except (OutOfBudget, RecursionError):
        _log.info("%s: the budget ran out", name)
        return Session(start, reader, Run(name, budget_hit=True, unknowns=m.unknowns))
    except Exception:
        _log.info("%s: internal error", name, exc_info=True)
        return Session(start, reader, Run(name, internal_error=traceback.format_exc(), unknowns=m.unknowns))
    return Session(start, reader, Run(name, unknowns=m.unknowns))


def outcome_of(files: Files, session: Session) -> Outcome:
    start, reader = session.start, session.reader
    m, entry, tape = start.m, start.entry, tape_of(start.m)
    outcome = Outcome(entry, session.run, files.layout)
    for path, read in reader.names.items():
        outline, names = reader.outlines.get(path), frozenset(read)
        whole = outline is None or EVERYTHING in names or (path == entry.path and entry.kind == "script")
        mark = 0 if whole or outline is None or path not in files.open else fingerprint(outline, names)
        outcome.reads[path] = Dependency(files.stamp(path), None if not mark else names, mark)
    try:
        teller = Teller(start)
        is_forward = entry.kind == "class" and start.is_module
        outcome.stories = teller.stories(tape.hazards + (teller.argument_writes() if is_forward else []))
    except (OutOfBudget, RecursionError):
        outcome.run = Run(session.run.name, budget_hit=True, unknowns=m.unknowns)
    except Exception:
        outcome.run = Run(session.run.name, internal_error=traceback.format_exc(), unknowns=m.unknowns)
    outcome.visited = {(module.outline.source.path, getattr(node, "lineno", 0)) for node, module in m.visited.items()}
    for write in tape.writes:
        if line := line_of(write.action.site):
            origin = write.tensor.origin()
            is_lost = getattr(origin, "lost", None) is not None
            lines = [line, *filter(None, [line_of(write.action.builder), line_of(write.action.flag)])]
            (outcome.lost if is_lost else outcome.written).update(lines)
            if not write.grad_enabled and not start.assumes_inference:
                outcome.without_grad.update(lines)
            if write.grad_enabled and any(saved.time < write.time for saved in origin.memory.saves[:1]):
                outcome.contested.update(lines)
            # A caller may pass the layer whose result was lost.
            if (origin.relation == "argument" or (is_lost and origin.base.needs)) and write.grad_enabled:
                outcome.latent.update(lines)
    for site, value in run_of(m).lost_writes:
        if line := line_of(site):
            outcome.lost.add(line)
            outcome.latent.update([line] if isinstance(value, Input) or value.sources else [])
    outcome.ran_backward = any(event.site for event in tape.backwards)
    outcome.is_telling = not outcome.run.budget_hit and (run_of(m).inputs_need_grad or outcome.ran_backward)
    outcome.ran_with_grad = any(run_of(m).called.values()) or not run_of(m).called
    if digest := tape.digest:
        outcome.values, outcome.reach, outcome.stepped = (
            tuple(digest.observed),
            tuple(digest.losses),
            frozenset(digest.stepped),
        )
    return outcome


def line_of(site: Site | None) -> Line | None:
    own = users_site(site)
    return own and (own.frame.module.outline.source.path, getattr(own.node, "lineno", 0))


@contextmanager
def _collected_at_once() -> Iterator[None]:
    """A run's heap is full of cycles and holds syntax trees. If it grew old, it would linger with them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


class Outcomes:
    """Keeps each entry point's outcome until something that it read changes."""

    def __init__(self, files: Files, poll: Callable[[], None], trace: bool = False) -> None:
        self.files, self.poll, self.trace = files, poll, trace
        self.kept: dict[Path, dict[Entry, Outcome]] = defaultdict(dict)

    def get(self, entry: Entry) -> Outcome:
        outcome = self.kept[entry.path].get(entry)
        if outcome is None or not self._is_current(outcome):
            self.poll()
            with _collected_at_once():
                outcome = outcome_of(self.files, execute(self.files, entry, self.poll, self.trace))
            self.kept[entry.path][entry] = outcome
        return outcome

    def fork(self) -> Outcomes:
        """For a trial: what it works out is not kept."""
        forked = Outcomes(self.files, self.poll, self.trace)
        forked.kept.update({path: dict(kept) for path, kept in self.kept.items()})
        return forked

    def prune(self, path: Path, names: set[str]) -> None:
        """Drop what was kept for definitions that are gone."""
        self.kept[path] = {
            entry: kept for entry, kept in self.kept[path].items() if not entry.name or entry.name in names
        }

    def _is_current(self, outcome: Outcome) -> bool:
        files = self.files
        if outcome.layout != files.layout:
            return False
        for path, read in outcome.reads.items():
            if files.stamp(path) != read.stamp:
                survey = files.try_survey(path)
                if read.names is None or survey is None or fingerprint(survey.outline, read.names) != read.fingerprint:
                    return False
        return True
