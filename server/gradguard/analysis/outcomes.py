"""A run as plain data, kept until something that it read changes."""

from __future__ import annotations

import gc
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis.entries import Entry
from gradguard.analysis.results import Run
from gradguard.analysis.running import Execution, execute
from gradguard.analysis.transcripts import Transcript, transcript_of
from gradguard.interpreter.frames import OutOfBudget, Site
from gradguard.interpreter.modules import EVERYTHING
from gradguard.interpreter.outline import Outline, first_line
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import Input
from gradguard.project.files import Files
from gradguard.rules.story import Story
from gradguard.stories.spots import users_site
from gradguard.stories.weighing import Weigher

Line = tuple[Path, int]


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
    is_conclusive: bool = False  # its silence about a write counts: it ended, and its inputs needed grad
    ran_backward: bool = False
    ran_with_grad: bool = False
    transcript: Transcript = field(default_factory=Transcript)


def outcome_of(files: Files, execution: Execution) -> Outcome:
    start, reader = execution.start, execution.reader
    m, entry, tape = start.m, start.entry, tape_of(start.m)
    outcome = Outcome(entry, execution.run, files.layout)
    for path, read in reader.names.items():
        outline, names = reader.outlines.get(path), frozenset(read)
        whole = outline is None or EVERYTHING in names or (path == entry.path and entry.kind == "script")
        mark = 0 if whole or outline is None or path not in files.open else fingerprint(outline, names)
        outcome.reads[path] = Dependency(files.stamp(path), None if not mark else names, mark)
    try:
        weigher = Weigher(start.trace)
        is_forward = entry.kind == "class" and start.is_module
        outcome.stories = weigher.stories(tape.hazards + (weigher.argument_writes() if is_forward else []))
    except (OutOfBudget, RecursionError):
        outcome.run = Run(execution.run.name, budget_hit=True, unknowns=m.unknowns)
    except Exception:
        outcome.run = Run(execution.run.name, internal_error=traceback.format_exc(), unknowns=m.unknowns)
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
    outcome.is_conclusive = not outcome.run.budget_hit and (run_of(m).inputs_need_grad or outcome.ran_backward)
    outcome.ran_with_grad = any(run_of(m).called.values()) or not run_of(m).called
    outcome.transcript = transcript_of(start)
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
