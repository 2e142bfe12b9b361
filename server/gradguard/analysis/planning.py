"""Chooses the entry points that bear on a file, and lets real callers override assumed ones.

Scripts come first. Then each definition that may write runs on its own. Its callers run only while a
write is unsettled: it hits an argument, its target was lost, or it gave a finding.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Line, Outcome, Outcomes
from gradguard.project.scripts import Scripts
from gradguard.project.survey import Survey, Unit, trains
from gradguard.rules.story import Story
from gradguard.source.text import SourceError

MAX_SCRIPTS = 6
MAX_CALLERS = 3  # of one definition
MAX_CALLERS_PER_FILE = 8
MAX_CALLER_FILES = 2
MAX_CALLER_DEPTH = 3
MAX_FAILING_LINES = 4
_RUN_WITH_CLASS = ("__init__", "__post_init__", "forward", "__call__")
_BY_MODE = re.compile(r"if (not )?self\.training\b.*:\n")
Definition = tuple[Survey, Unit]


class Plan:
    def __init__(self, scripts: Scripts, outcomes: Outcomes, path: Path, callers: bool) -> None:
        self.scripts, self.outcomes, self.path, self.callers = scripts, outcomes, path, callers
        self.index, self.files = scripts.index, scripts.index.files
        self.survey = self.files.survey(path)
        self.ran: dict[Entry, Outcome] = {}
        self.drivers: list[Outcome] = []
        self.overridden: set[tuple[Entry, Line]] = set()
        self.searched: set[Path] = set()  # files whose text decided the plan
        self._callers_run: set[Unit] = set()
        self._run_scripts()
        if self.survey.uses_torch or self.survey.writes:
            self._run_definitions()

    def stories(self) -> list[Story]:
        told = [
            (entry, story)
            for entry, outcome in self.ran.items()
            for story in outcome.stories
            if (entry, _line_of(story)) not in self.overridden
        ]
        # A file in which function after function would fail with grad on was not written for it.
        failing = {
            line
            for entry, story in told
            if entry.kind in ("function", "method") and story.severity == "warning" and story.backward is None
            for path, line in [_line_of(story)]
            if path == self.path
        }
        if len(failing) < MAX_FAILING_LINES or len(set(map(self.survey.unit_at, failing))) < 2:
            return [story for _, story in told]
        return [
            replace(story, severity="information")
            if entry.kind in ("function", "method") and not story.backward
            else story
            for entry, story in told
        ]

    def entries_for(self, survey: Survey, unit: Unit) -> Iterator[Entry]:
        """A class runs as a whole first; then a method of it, if that did not get there."""
        path = survey.outline.source.path
        if not isinstance(unit.top.node, ast.ClassDef):
            yield Entry(path, "function", unit.name)
            return
        whole = Entry(path, "class", unit.top.name)
        alone = Entry(path, "method", unit.top.name, unit.name)
        if unit.owner is None or unit.name in _RUN_WITH_CLASS:
            yield whole
        elif not self._is_called_by_class(survey, unit):
            yield alone
        else:
            yield whole
            # What `forward` calls only when it is not training is not trained.
            forward = unit.top.methods.get("forward")
            reached = whole in self.ran and (path, unit.node.lineno) in self.ran[whole].visited
            if not reached and not (forward and _BY_MODE.search(survey.outline.text_of(forward.node))):
                yield alone

    def _is_called_by_class(self, survey: Survey, unit: Unit) -> bool:
        """By name, from the constructor or `forward`. A hook of Lightning's is called by its trainer."""
        methods, seen, pending = unit.top.methods, set(), list(_RUN_WITH_CLASS)
        while pending:
            name = pending.pop()
            if name in methods and name not in seen:
                seen.add(name)
                pending += survey.words(methods[name]) & methods.keys()
        return unit.name in seen or "training_step" in methods

    def _run_worthwhile(self, survey: Survey, unit: Unit) -> list[Outcome]:
        drives = trains(survey.outline.text_of(unit.node))
        entries = self.entries_for(survey, unit)
        return [self._run(entry) for entry in entries if drives or _runs_forward(entry, unit) or entry.is_trained]

    def _run(self, entry: Entry) -> Outcome:
        if entry not in self.ran:
            self.ran[entry] = self.outcomes.get(entry)
        return self.ran[entry]

    def _run_scripts(self) -> None:
        survey = self.survey
        top_level = any(survey.unit_at(statement.lineno) is None for statement in survey.writes)
        scripts = []
        if survey.is_script and (self.index.summary(self.path).may_run or top_level):
            reach = self.scripts.reach(self.path)
            self.searched.update(reach.depths)
            scripts += [self.path] if reach.trains or (top_level and survey.uses_torch) else []
        if self.callers and (survey.uses_torch or survey.writes):
            scripts += self.scripts.above(self.path, list(survey.units))
        for path in scripts[:MAX_SCRIPTS]:
            try:
                outcome = self._run(Entry(path, "script"))
            except SourceError:
                continue
            # A script that only prints a model's output shape says nothing about training it.
            if (outcome.ran_backward or not outcome.ran_with_grad) and not outcome.run.budget_hit:
                self.drivers.append(outcome)

    def _run_definitions(self) -> None:
        survey = self.survey
        for unit in survey.writers:
            if not self._is_settled(survey, unit) and (survey.uses_torch or survey.writes_arguments(unit)):
                ran = self._run_worthwhile(survey, unit) if survey.uses_torch else []
                lines = {(self.path, line) for s in unit.writes for line in range(s.lineno, (s.end_lineno or 0) + 1)}
                unsettled = _unsettled(ran, lines)
                # A write to an argument that was not reached may need a setting that only a caller gives.
                reached = any(lines & (outcome.written | outcome.lost) for outcome in ran)
                if not reached and survey.writes_arguments(unit) and "init" not in unit.name:
                    unsettled = lines
                if unit.owner is None and any(map(survey.builds_writer, unit.writes)):
                    unsettled = lines  # a factory: its layers run elsewhere
                if survey.writes_own_state(unit):
                    self._run_users_in_file(unit)
                self._run_callers((survey, unit), ran, unsettled, 0)
        for unit in self._callers_of_imported_writers():
            if not self._is_settled(survey, unit):
                self._run_worthwhile(survey, unit)
        # Whatever a script has run, the script decides.
        for entry, outcome in self.ran.items():
            for story in outcome.stories if entry.kind != "script" else ():
                line = _line_of(story)
                if any(line in driver.written for driver in self.drivers):
                    self.overridden.add((entry, line))

    def _run_users_in_file(self, method: Unit) -> None:
        """What an object holds is saved by the modules that use it."""
        survey = self.survey
        for unit in survey.mentioning(method.name):
            if unit.name == "forward" and not self._is_settled(survey, unit) and self._may_run_caller(unit):
                self._run_worthwhile(survey, unit)

    def _is_settled(self, survey: Survey, unit: Unit) -> bool:
        path = survey.outline.source.path
        ran = unit.top.methods.get("forward", unit) if unit.name == "__init__" or unit.methods else unit
        span = range(unit.node.lineno, (unit.node.end_lineno or 0) + 1)
        return any(
            (path, ran.node.lineno) in driver.visited
            and not any(at == path and line in span for at, line in driver.lost)
            for driver in self.drivers
        )

    def _run_callers(self, callee: Definition, below: list[Outcome], lines: set[Line], depth: int) -> None:
        if not lines or depth == MAX_CALLER_DEPTH:
            return
        above: list[Outcome] = []
        for survey, unit in self._callers(*callee):
            if not survey.uses_torch or self._is_settled(survey, unit) or not self._may_run_caller(unit):
                continue
            ran = [outcome for outcome in self._run_worthwhile(survey, unit) if all(outcome is not o for o in below)]
            above += ran
            reached = {line for outcome in ran for line in lines & (outcome.written | outcome.lost)}
            is_factory = not reached and unit.owner is None and isinstance(unit.node, ast.FunctionDef)
            unsettled = lines if is_factory else _unsettled(ran, reached, findings=depth == 0)
            self._run_callers((survey, unit), ran, unsettled, depth + 1)
        for outcome in below:
            for story in outcome.stories:
                line = _line_of(story)
                shown = [
                    other for other in above if line in (other.written if other.is_conclusive else other.without_grad)
                ]
                # A caller that saves it too, yet finds nothing, has more likely lost the way to its loss.
                agrees = any(line in other.contested or line in map(_line_of, other.stories) for other in shown)
                if shown and (story.rule == "argument-write" or not agrees):
                    self.overridden.add((outcome.entry, line))

    def _may_run_caller(self, unit: Unit) -> bool:
        """Callers are ever larger networks, and each adds less."""
        if len(self._callers_run) < MAX_CALLERS_PER_FILE:
            self._callers_run.add(unit.top)
        return unit.top in self._callers_run

    def _callers(self, survey: Survey, unit: Unit) -> list[Definition]:
        found = [(survey, other) for other in survey.mentioning(unit.top.name) if other.top is not unit.top]
        if unit.owner and unit.name not in ("forward", "__init__", "__call__"):
            found = [(survey, other) for other in survey.mentioning(unit.name) if other is not unit] + found
        found = list({other.top: (survey, other) for _, other in reversed(found)}.values())[::-1][:MAX_CALLERS]
        if self.callers and len(found) < MAX_CALLERS:
            importers = self.index.importers_of(survey.outline.source.path, [unit.top.name], using=unit.top.name)
            self.searched.update(importers[:MAX_CALLER_FILES])
            for other in filter(None, map(self.files.try_survey, importers[:MAX_CALLER_FILES])):
                found += [(other, caller) for caller in other.mentioning(unit.top.name)[:1]]
        return found[:MAX_CALLERS]

    def _callers_of_imported_writers(self) -> list[Unit]:
        survey, found = self.survey, []
        for statement in self.index.summary(self.path).imports if survey.uses_torch and survey.units else ():
            location = self.files.resolve(statement.module, statement.level, self.path)
            if location is None or location.file is None or location.folder:
                continue
            self.searched.add(location.file)
            writers = self.files.argument_writers(location.file)
            named = statement.names and "*" not in statement.names
            for name in sorted(writers.intersection(statement.names) if named else writers):
                found += survey.mentioning(name)[:MAX_CALLERS]
        return found


def _runs_forward(entry: Entry, unit: Unit) -> bool:
    return entry.kind == "class" and not unit.top.methods.keys().isdisjoint(("forward", "training_step"))


def _line_of(story: Story) -> Line:
    spot = (
        story.write.spot if story.write else story.backward.spot if story.backward else story.save and story.save.spot
    )
    return (spot.place.path, spot.place.line) if spot else (Path(), 0)


def _unsettled(outcomes: list[Outcome], lines: set[Line], findings: bool = True) -> set[Line]:
    found: set[Line] = set()
    for outcome in outcomes:
        found |= lines & outcome.latent
        if findings:
            found |= lines.intersection(map(_line_of, outcome.stories))
    return found
