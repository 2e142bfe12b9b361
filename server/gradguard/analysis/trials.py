"""Analyses a file as if some texts were replaced, for the proof of a fix.

A check runs what may show a fault. A trial also runs what a rewrite may harm: every script that imports the
file, whether it trains or not, under the other flags that it accepts, and the edited definitions on their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome, Outcomes
from gradguard.analysis.planning import Plan
from gradguard.analysis.transcripts import Transcript
from gradguard.limits import LIMITS
from gradguard.project.scripts import Scripts
from gradguard.rules.finding import Finding
from gradguard.rules.story import Story
from gradguard.source.text import SourceError

_RUN_WITH_CLASS = ("__init__", "forward", "__call__")


class Definition(NamedTuple):
    """A top-level function, or a method of a top-level class."""

    path: Path
    name: str
    method: str = ""

    @property
    def entry(self) -> Entry:
        if self.method in _RUN_WITH_CLASS:
            return Entry(self.path, "class", self.name)
        return Entry(self.path, "method" if self.method else "function", self.name, self.method)


class TrialRun(NamedTuple):
    entry: Entry
    stories: tuple[Story, ...]
    transcript: Transcript
    unknowns: int
    is_whole: bool  # it ran to its end
    alone: Definition | None  # what was run with no caller


@dataclass(frozen=True)
class Trial:
    """The analysis of a file with some texts replaced, to compare with another trial."""

    findings: tuple[Finding, ...] = ()
    failed: bool = False  # a text does not parse, or a run ended early that did not before
    runs: dict[str, TrialRun] = field(default_factory=dict)
    importers: tuple[Path, ...] = ()  # the project's files that import this one, however indirectly
    ran_every_launch: bool = False

    @property
    def unknowns(self) -> int:
        return sum(run.unknowns for run in self.runs.values())

    @property
    def values(self) -> dict[str, tuple[int, ...]]:
        return {name: run.transcript.values for name, run in self.runs.items()}

    @property
    def reach(self) -> dict[str, tuple[tuple[int, frozenset[int]], ...]]:
        return {name: run.transcript.reach for name, run in self.runs.items()}

    @property
    def stepped(self) -> dict[str, frozenset[int]]:
        return {name: run.transcript.stepped for name, run in self.runs.items()}


class _Chosen(Plan):
    """No plan is made, and each run's stories stand as it tells them."""

    def __init__(self, path: Path, outcomes: Outcomes, entries: Iterable[Entry]) -> None:
        self.path, self.ran = path, {entry: outcomes.get(entry) for entry in entries}

    def stories(self) -> list[Story]:
        return [story for outcome in self.ran.values() for story in outcome.stories]


class Trials:
    def __init__(
        self,
        scripts: Scripts,
        traced: Outcomes,
        plan: Callable[[Path, Outcomes, bool], Plan],
        findings: Callable[[Plan], tuple[Finding, ...]],
    ) -> None:
        self._index, self._traced, self._plan, self._findings = scripts.index, traced, plan, findings

    def run(self, path: Path, texts: Mapping[Path, str], only: Iterable[Entry] = ()) -> Trial:
        """With `only`, nothing but those entry points runs."""
        self._index.scan()
        chosen = tuple(only)

        def plan(outcomes: Outcomes) -> Plan:
            return _Chosen(path, outcomes, chosen) if chosen else self._plan(path, outcomes, True)

        try:
            # The same entry points run as without the change, although it may remove the write that chose them.
            unchanged = plan(self._traced)
            baseline, importers = dict(unchanged.ran), [] if chosen else self._importers(path)
            is_in_view = not chosen and len(importers) <= LIMITS.trial_importers
            ran_every_launch = is_in_view and self._run_launches(baseline, [path, *importers])
            # Left in, the fixes of a thousand other files would each be parsed for every trial.
            related = self._imported([path, *importers]).union(*(outcome.reads for outcome in baseline.values()))
            texts = {changed: text for changed, text in texts.items() if changed in related}
            outcomes = self._traced.fork() if texts else self._traced
            with self._replaced(texts):
                findings = self._findings(plan(outcomes) if texts else unchanged)
                ran = {entry: outcomes.get(entry) for entry in baseline}
        except SourceError:
            return Trial(failed=True)
        failed = any(_is_whole(baseline[entry]) and not _is_whole(outcome) for entry, outcome in ran.items())
        runs = {outcome.run.name: _trial_run(outcome) for outcome in ran.values()}
        return Trial(findings, failed, runs, tuple(importers), ran_every_launch)

    @contextmanager
    def _replaced(self, texts: Mapping[Path, str]) -> Iterator[None]:
        files = self._index.files
        before = {changed: (files.open.get(changed), files.parsed(changed)) for changed in texts}
        try:
            for changed, text in texts.items():
                files.set_text(changed, text)
                self._index.changed(changed, on_disk=False)
                files.survey(changed)
            yield
        finally:
            for changed, (source, survey) in before.items():
                files.restore(changed, source, survey)
                self._index.changed(changed, on_disk=False)

    def _importers(self, path: Path) -> list[Path]:
        """Nearest first, and not far past the limit."""
        found, seen = [path], {path}
        for known in found:  # it grows as it goes
            new = [other for other in self._index.importers_of(known, []) if other not in seen]
            found += new
            seen.update(new)
            if len(found) > LIMITS.trial_importers + 1:
                break
        return found[1:]

    def _imported(self, paths: list[Path]) -> set[Path]:
        found = set(paths)
        while paths:
            paths = list({other for path in paths for other in self._index.imported_by(path)} - found)
            found.update(paths)
        return found

    def _run_launches(self, ran: dict[Entry, Outcome], paths: list[Path]) -> bool:
        """Adds what the limits allow, and says whether that was all."""
        launches, steps = 0, 0
        for entry in self._launches(ran, paths):
            if entry not in ran:
                if launches == LIMITS.trial_launches or steps > LIMITS.trial_steps:
                    return False
                with suppress(SourceError):
                    ran[entry] = self._traced.get(entry)
                    launches, steps = launches + 1, steps + ran[entry].transcript.steps
        return True

    def _launches(self, ran: dict[Entry, Outcome], paths: list[Path]) -> Iterator[Entry]:
        launched = {entry.path for entry in ran if entry.kind == "script"}
        for path in paths:
            survey = self._index.files.try_survey(path) if self._index.summary(path).may_run else None
            if survey and survey.is_script and path not in launched:
                yield Entry(path, "script")
        for entry, outcome in list(ran.items()):
            for arguments in outcome.transcript.alternatives:
                yield entry._replace(arguments=entry.arguments + arguments, is_guessed=True)


def _is_whole(outcome: Outcome) -> bool:
    return not (outcome.run.internal_error or outcome.run.budget_hit or outcome.transcript.is_missing)


def _trial_run(outcome: Outcome) -> TrialRun:
    entry = outcome.entry
    method = entry.method or "forward" * (entry.kind == "class")
    alone = None if entry.kind == "script" else Definition(entry.path, entry.name, method)
    return TrialRun(
        entry, tuple(outcome.stories), outcome.transcript, len(outcome.run.unknowns), _is_whole(outcome), alone
    )
