"""The worklist: runs what bears on one file, until each of its writes is settled.

Launches come first, and settle the lines that they execute. Then each definition that still has an open line
runs on its own. Its callers run only while a write is open: it hits an argument, its target was lost, or it
gave a finding.
"""

from __future__ import annotations

import ast
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from gradguard.analysis.candidates import Candidates, Definition, entries_for
from gradguard.analysis.entries import Entry, is_trained
from gradguard.analysis.goals import Goals, is_in_doubt, span_of
from gradguard.analysis.launching import LaunchSearch
from gradguard.analysis.outcomes import Outcome, Outcomes
from gradguard.analysis.verdict import line_of, verdict
from gradguard.interpreter.outline import FunctionNode, nested_statements
from gradguard.libraries import priors
from gradguard.libraries.pytorch.callers import Calls
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.scripts import Scripts
from gradguard.project.survey import Survey, Unit, lines_of
from gradguard.project.writes import builds_writer
from gradguard.rules.story import Story
from gradguard.source.text import SourceError
from gradguard.stories.lines import Line


class Plan:
    def __init__(
        self,
        scripts: Scripts,
        outcomes: Outcomes,
        path: Path,
        callers: bool,
        after_run: Callable[[Outcome], None] | None = None,
    ) -> None:
        self._after_run = after_run
        self.scripts, self.outcomes, self.path, self.callers = scripts, outcomes, path, callers
        self.index, self.files = scripts.index, scripts.index.files
        self.survey = self.files.survey(path)
        plan = weakref.proxy(self)  # a cycle would keep the trees long after their files were let go
        self.candidates = Candidates(self.index, self.survey, callers)
        self.launches = LaunchSearch(scripts, partial(Plan.run, plan))
        self.ran: dict[Entry, Outcome] = {}
        self._imported: set[Path] = set()
        self.called_by: dict[Entry, list[Outcome]] = defaultdict(list)
        self.inferred: dict[Entry, list[Entry]] = {}  # the same definition, with its arguments' types
        self.overruled: set[Entry] = set()  # by those
        self._callers_run: set[Unit] = set()
        self.goals = Goals(self.candidates, self.launches, partial(Plan._run_alone, plan))
        self._run_launches()
        if self.survey.uses_torch or self.survey.writes:
            self._run_definitions()
            self._look_for_excuses()

    @property
    def searched(self) -> set[Path]:
        """The files whose text decided the plan."""
        return self._imported | self.candidates.searched | self.launches.searched

    @property
    def drivers(self) -> list[Outcome]:
        """The launches whose silence counts. One that only evaluates counts unless training was lost on the way."""
        outcomes = list(self.launches.outcomes.values())
        training = {outcome.entry.path for outcome in outcomes if outcome.trains}
        lost = {it.entry.path for it in outcomes if it.ran_with_grad or it.stopped} - training
        is_lost = not training and any(map(self.scripts.may_train, lost))
        return [outcome for outcome in outcomes if outcome.ran_backward or not (is_lost or outcome.ran_with_grad)]

    def stories(self) -> list[Story]:
        standing = {entry: outcome for entry, outcome in self.ran.items() if entry not in self.overruled}
        return verdict(standing, self.drivers, self.called_by)

    def run(self, entry: Entry) -> Outcome:
        if entry not in self.ran:
            self.ran[entry] = self.outcomes.get(entry)
            if self._after_run:
                self._after_run(self.ran[entry])
        return self.ran[entry]

    def _run_launches(self) -> None:
        survey = self.survey
        top_level = any(survey.unit_at(statement.lineno) is None for statement in survey.writes)
        if top_level and self.files.is_package(self.path.parent) and not self.index.summary(self.path).may_run:
            top_level = survey.has_graph_at_top  # a library's top level fills tables, at great length
        is_named = any(launch.script == self.path for launch in self.files.settings.launches)
        if is_named or (survey.is_script and (self.index.summary(self.path).may_run or top_level)):
            self._imported.update(self.scripts.reach(self.path).depths)
            if self.scripts.may_train(self.path) or (top_level and survey.uses_torch):
                self._launch(self.path)
        if not self.callers or not (survey.uses_torch or survey.writes):
            return
        above = self.scripts.above(self.path, list(survey.units))
        for script in above[: LIMITS.scripts]:
            is_trained_by_one = any(outcome.trains for outcome in self.launches.outcomes.values())
            is_incidental = is_trained_by_one and not priors.is_training_script(script.stem)
            if self.launches.steps < LIMITS.ready_launch_steps or (not is_incidental and self.goals.open()):
                self._launch(script)
        if survey.writers and not any(outcome.ran_backward for outcome in self.launches.outcomes.values()):
            for script in self.scripts.around(self.path)[: LIMITS.computed_importers]:
                self._launch(script)
        if self.launches.outcomes and survey.writes and survey.uses_torch:
            self.launches.pursue(self.goals.open)
            seen = [outcome.lines for outcome in self.launches.outcomes.values()]
            is_exposed = any(path == self.path for lines in seen for path, _ in lines.on_graph | lines.lost)
            self.launches.explore(self.path, is_exposed or bool(survey.backwards))
            if any(path == self.path for lines in seen for path, _ in lines.on_results):
                self.launches.try_other_models(self.path)

    def _launch(self, script: Path) -> None:
        try:
            self.launches.start(script)
            if self.callers and self.scripts.may_train(script):
                self.launches.get_going(script)
        except SourceError:
            pass  # that file's own check says so

    def _look_for_excuses(self) -> None:
        """Before a definition is blamed on an assumption, the scripts that only use it are asked too."""
        assumed = [story for story in self.stories() if story.severity == "warning" and _rests_on(story, "entry")]
        if self.callers and assumed:
            # Training may show a helper in another file to be given only data.
            for path in {line_of(story)[0] for story in assumed if _rests_on(story, "input")} - {self.path}:
                for script in self.scripts.above(path, [])[:1]:
                    self._launch(script)
            for script in self.scripts.using(self.path, list(self.survey.units))[: LIMITS.using_scripts]:
                self._launch(script)
            may_run = self.survey.is_script and self.index.summary(self.path).may_run
            if may_run and not any(entry.path == self.path for entry in self.launches.outcomes):
                self._launch(self.path)

    def _run_definitions(self) -> None:
        survey = self.survey
        for unit in self.candidates.own():
            if self._is_settled(survey, unit):
                continue
            ran = self._run_alone(survey, unit) if survey.uses_torch else []
            lines = {(self.path, line) for statement in unit.writes for line in lines_of(statement)}
            unsettled = _unsettled(ran, lines)
            # A write to an argument that was not reached may need a setting that only a caller gives.
            reached = any(lines & (outcome.lines.written | outcome.lines.lost) for outcome in ran)
            if not reached and survey.writes_arguments(unit) and not priors.is_initialiser(unit.name):
                unsettled = lines
            if unit.owner is None and any(map(builds_writer, unit.writes)):
                unsettled = lines  # a factory: its layers run elsewhere
            unsettled = {line for line in unsettled if not any(_has_judged(it, line) for it in self.drivers)}
            if survey.writes_own_state(unit):
                self._run_users_in_file(unit)
            self._run_callers((survey, unit), ran, unsettled, 0)
        for unit in self.candidates.callers_of_imported_writers():
            if not self._is_settled(survey, unit):
                self._run_alone(survey, unit)

    def _run_alone(self, survey: Survey, unit: Unit) -> list[Outcome]:
        ran: list[Outcome] = []
        for entry in entries_for(survey, unit):
            if any((survey.path, unit.node.lineno) in outcome.lines.visited for outcome in ran):
                break
            peers = self._calls_of_peers(survey, unit) if entry.kind == "class" else []
            if called := as_called(self.files, survey, unit, entry, self.drivers, peers):
                ran.append(self.run(called))
        return ran

    def _calls_of_peers(self, survey: Survey, unit: Unit) -> list[Calls]:
        """A model that no other holds is fed like those beside it that take the same arguments, and were launched."""
        forward = unit.top.methods.get("forward")
        if forward is None or not isinstance(forward.node, FunctionNode):
            return []
        parameters = tuple(parameter.arg for parameter in forward.node.args.args)
        peers = [
            calls
            for driver in self.drivers
            for (path, _), calls in driver.calls.items()
            if (calls.as_model or ())[:2] == parameters[:2] and calls.with_grad and path.parent == survey.path.parent
        ]
        return peers if peers and not self.candidates.is_part(survey, forward) else []

    def _run_users_in_file(self, method: Unit) -> None:
        """What an object holds is saved by the modules that use it."""
        survey = self.survey
        for unit in survey.mentioning(method.name):
            if unit.name == "forward" and not self._is_settled(survey, unit) and self._may_run_caller(unit):
                self._run_alone(survey, unit)

    def _is_settled(self, survey: Survey, unit: Unit) -> bool:
        """Launches have settled its writes, and left none of its branches out."""
        drivers, path = self.drivers, survey.path
        called = unit.top.methods.get("forward", unit) if unit.name == "__init__" or unit.methods else unit
        if not any((path, called.node.lineno) in driver.lines.visited for driver in drivers):
            return False
        statements = [node for top in called.node.body for node in nested_statements(top) if _may_compute(node)]
        return all(any(_settles(driver, survey, statement) for driver in drivers) for statement in unit.writes) and all(
            any((path, node.lineno) in driver.lines.executed for driver in drivers) for node in statements
        )

    def _run_callers(self, callee: Definition, below: list[Outcome], lines: set[Line], depth: int) -> None:
        if not lines or depth == LIMITS.caller_depth:
            return
        for survey, unit in self.candidates.callers(*callee):
            if not survey.uses_torch or self._is_settled(survey, unit) or self._is_launched_trainer(survey, unit):
                continue
            if not self._may_run_caller(unit):
                continue
            ran = [outcome for outcome in self._run_alone(survey, unit) if all(outcome is not o for o in below)]
            for outcome in below:
                self.called_by[outcome.entry] += ran
            reached = {line for outcome in ran for line in lines & (outcome.lines.written | outcome.lines.lost)}
            is_factory = not reached and unit.owner is None and isinstance(unit.node, ast.FunctionDef)
            unsettled = lines if is_factory else _unsettled(ran, reached, findings=depth == 0)
            self._run_callers((survey, unit), ran, unsettled, depth + 1)

    def _is_launched_trainer(self, survey: Survey, unit: Unit) -> bool:
        """On its own it would cost as much again, and know less."""
        if unit not in survey.trainers or not self.callers:
            return False
        if survey.is_script:
            self._launch(survey.path)
        return any(it.ran_backward and (survey.path, unit.node.lineno) in it.lines.visited for it in self.drivers)

    def _may_run_caller(self, unit: Unit) -> bool:
        """Callers are ever larger networks, and each adds less."""
        if len(self._callers_run) < LIMITS.callers_per_file:
            self._callers_run.add(unit.top)
        return unit.top in self._callers_run


def as_called(
    files: Files, survey: Survey, unit: Unit, entry: Entry, drivers: Sequence[Outcome], peers: Sequence[Calls] = ()
) -> Entry | None:
    """Callers in view decide what needs grad. None if the definition is not trained."""
    called = unit.top.methods.get("forward") if entry.kind == "class" else unit
    line = (survey.path, called.node.lineno) if called else None
    seen = [driver.calls[line] for driver in drivers if line in driver.calls] or peers
    with_grad = [calls.plain for calls in seen if calls.with_grad]
    if (with_grad or not seen or unit.name == "__init__") and is_trained(files, survey, entry):
        return entry._replace(plain=frozenset.intersection(*with_grad)) if with_grad else entry
    return None


def _settles(driver: Outcome, survey: Survey, statement: ast.stmt) -> bool:
    lines, span = driver.lines, span_of(survey, statement)
    if span & lines.settled:
        return not span & lines.latent and not any(is_in_doubt(driver, line) for line in span)
    if isinstance(statement, FunctionNode):
        return (survey.path, statement.lineno) in lines.visited
    # One that ran and wrote to no tensor counted a number or filled a list.
    is_plain = not span & lines.written and not span & lines.lost and not builds_writer(statement)
    return is_plain and (survey.path, statement.lineno) in lines.executed


def _has_judged(driver: Outcome, line: Line) -> bool:
    return driver.trains and line in driver.lines.settled and line in map(line_of, driver.stories)


def _may_compute(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return))


def _rests_on(story: Story, kind: str) -> bool:
    return any(assumption.kind == kind for assumption in story.assumptions)


def _unsettled(outcomes: list[Outcome], lines: set[Line], findings: bool = True) -> set[Line]:
    found: set[Line] = set()
    for outcome in outcomes:
        found |= lines & outcome.lines.latent
        if findings:
            found |= lines.intersection(map(line_of, outcome.stories))
    return found
