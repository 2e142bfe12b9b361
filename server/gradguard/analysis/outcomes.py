"""A run as plain data, kept until something that it read changes."""

from __future__ import annotations

import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from gradguard.analysis.entries import Entry, Start
from gradguard.analysis.garbage import collected_at_once
from gradguard.analysis.inferred import arguments_behind_writes
from gradguard.analysis.results import Run
from gradguard.analysis.running import Execution, execute
from gradguard.analysis.transcripts import Transcript, transcript_of
from gradguard.autograd.tensors import Hazard
from gradguard.interpreter.modules import EVERYTHING
from gradguard.interpreter.outline import Outline, first_line
from gradguard.libraries.catalog import Catalog
from gradguard.libraries.invocation import Alternative, invocation_of
from gradguard.libraries.python.files import NO_CONFIGURATION
from gradguard.libraries.pytorch.callers import Calls
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.project.files import Files
from gradguard.rules.story import Insight, Lost, Story
from gradguard.source.launch import command_text
from gradguard.stories.backwards import Followed, backwards_of
from gradguard.stories.breaches import with_breaches
from gradguard.stories.forks import Turn, turns_of
from gradguard.stories.insights import Insights
from gradguard.stories.lines import Line, Lines, line_of, record_lines
from gradguard.stories.spots import describe_gap, describe_gaps
from gradguard.stories.weighing import Weigher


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
    lines: Lines = field(default_factory=Lines)
    is_conclusive: bool = False  # its silence about a write counts: it ended, and its inputs needed grad
    ran_backward: bool = False
    ran_with_grad: bool = False
    stopped: Lost | None = None  # why it ended early
    steps: int = 0
    arguments_behind: dict[Line, frozenset[str]] = field(default_factory=dict)  # unknown ones, that a write hangs on
    # Of a launch.
    backwards: tuple[Followed, ...] = ()
    calls: dict[Line, Calls] = field(default_factory=dict)  # by the first line of each function
    turns: tuple[Turn, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    losses: tuple[Lost, ...] = ()  # where knowledge was lost, latest last
    # Of a cautious run.
    insights: dict[Line, Insight] = field(default_factory=dict)  # of the lines that write
    transcript: Transcript = field(default_factory=Transcript)

    @property
    def trains(self) -> bool:
        """It got to a backward with a graph that is known."""
        return any(followed.has_weights for followed in self.backwards)

    @property
    def lacks_configuration(self) -> bool:
        is_offered = not self.entry.arguments and any(it.file for it in self.alternatives)
        return is_offered and any(loss.reason == NO_CONFIGURATION for loss in self.losses)

    @property
    def is_refused(self) -> bool:
        """The script raised at an option's value. If it trains all the same, only a choice among names matters."""
        return any(turn.raised and turn.alternatives and (turn.constants or not self.trains) for turn in self.turns)


def dependency(files: Files, path: Path, names: frozenset[str] | None) -> Dependency:
    """Only an open file changes often enough to be worth a fingerprint."""
    survey = files.try_survey(path) if names is not None and path in files.open else None
    return Dependency(files.stamp(path), names, fingerprint(survey.outline, names or frozenset()) if survey else 0)


def outcome_of(files: Files, execution: Execution) -> Outcome:
    entry, reader = execution.start.entry, execution.reader
    outcome = Outcome(entry, execution.run, files.layout)
    for path, read in reader.names.items():
        outline, names = reader.outlines.get(path), frozenset(read)
        whole = outline is None or EVERYTHING in names or (path == entry.path and entry.kind == "script")
        outcome.reads[path] = dependency(files, path, None if whole else names)
    if any(launch.script == entry.path and launch.arguments == entry.arguments for launch in files.settings.launches):
        text = command_text(entry.path, entry.arguments, entry.folder or entry.path.parent)
        complaints = (f"the launch `{text}`: {it}" for it in invocation_of(execution.start.m).complaints)
        outcome.run = replace(outcome.run, complaints=tuple(complaints))
    if not entry.is_guessed:
        outcome.run = replace(outcome.run, malformed=tuple(invocation_of(execution.start.m).malformed))
    try:
        _fill(outcome, execution.start)
    except Exception:
        outcome.run = replace(outcome.run, internal_error=traceback.format_exc())
    return outcome


def _fill(outcome: Outcome, start: Start) -> None:
    m, entry, trace = start.m, start.entry, start.trace
    tape, run, is_script = tape_of(m), run_of(m), entry.kind == "script"
    weigher, is_forward = Weigher(trace), entry.kind == "class" and start.is_module
    outcome.stories = weigher.stories(tape.hazards + (weigher.argument_writes() if is_forward else []))
    if is_script and not entry.is_guessed:  # a guessed flag may well be the one that turns training off
        outcome.stories = with_breaches(trace, outcome.stories)
    outcome.steps, outcome.stopped = m.steps, describe_gap(trace.stop) if trace.stop else None
    outcome.ran_backward = any(event.site for event in tape.backwards)
    outcome.is_conclusive = not outcome.run.budget_hit and (run.inputs_need_grad or outcome.ran_backward)
    outcome.ran_with_grad = any(run.called.values()) or not run.called
    outcome.backwards = backwards_of(m) if is_script or entry.is_cautious else ()
    whole = {(it.place.path, it.place.line) for it in outcome.backwards if not it.gaps}
    last_whole = max((event.time for event in tape.backwards if line_of(event.site) in whole), default=0)
    outcome.lines = record_lines(m, start.assumes_inference, last_whole)
    if is_script:
        called = cast(Catalog, m.libraries).calls.by_function
        outcome.calls = {
            (m.visited[node].outline.source.path, getattr(node, "lineno", 0)): called[node] for node in called
        }
        outcome.turns, outcome.alternatives = turns_of(m), tuple(invocation_of(m).alternatives)
    if is_script or entry.is_cautious:
        outcome.losses = describe_gaps(m.gaps)
    if entry.is_cautious:
        outcome.insights = Insights(trace).by_line()
    outcome.arguments_behind = arguments_behind_writes(m)
    outcome.run = replace(outcome.run, gaps=Counter(gap.kind for gap in m.gaps))
    outcome.transcript = transcript_of(start)


class CutShort(Exception):
    """Part of a run, which is never kept."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Outcomes:
    """Keeps each entry point's outcome until something that it read changes."""

    def __init__(self, files: Files, poll: Callable[[], None], trace: bool = False) -> None:
        self.files, self.poll, self.trace = files, poll, trace
        self._until: Callable[[Hazard], bool] | None = None
        self.kept: dict[Path, dict[Entry, Outcome]] = defaultdict(dict)

    def get(self, entry: Entry) -> Outcome:
        outcome = self.kept[entry.path].get(entry)
        if outcome is None or not self._is_current(outcome):
            self.poll()
            outcome = self.kept[entry.path][entry] = self.work_out(entry)
        return outcome

    def work_out(self, entry: Entry) -> Outcome:
        with collected_at_once():
            execution = execute(self.files, entry, self.poll, self.trace, until=self._until)
            outcome, is_cut_short = outcome_of(self.files, execution), execution.is_cut_short
            del execution
        if is_cut_short:
            raise CutShort(outcome)
        return outcome

    def glimpse(self, entry: Entry, until: Callable[[Hazard], bool]) -> Outcome:
        """As `get`, but it raises CutShort at the first such hazard."""
        self._until = until
        try:
            return self.get(entry)
        finally:
            self._until = None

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

    def shed(self) -> None:
        """Those of definitions go with their file's tree, so that memory does not grow with a large library."""
        for path in [path for path in self.kept if not (self.files.parsed(path) or path in self.files.open)]:
            self.prune(path, set())
            if not self.kept[path]:
                del self.kept[path]

    def _is_current(self, outcome: Outcome) -> bool:
        files = self.files
        if outcome.layout != files.layout:
            return False
        for path, read in outcome.reads.items():
            if files.stamp(path) != read.stamp:
                survey = files.try_survey(path) if read.fingerprint else None
                if read.names is None or survey is None or fingerprint(survey.outline, read.names) != read.fingerprint:
                    return False
        return True
