"""The lines of one file that are worth a launch."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache

from gradguard.analysis.candidates import Candidates, entries_for, is_trained_part
from gradguard.analysis.entries import is_trained
from gradguard.analysis.launching import LaunchSearch
from gradguard.analysis.leads import Goal
from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.verdict import line_of
from gradguard.interpreter.outline import FunctionNode
from gradguard.project.survey import Survey, Unit
from gradguard.project.writes import builds_writer, drives, only_loads
from gradguard.stories.lines import Line


class Goals:
    def __init__(
        self, candidates: Candidates, launches: LaunchSearch, run_alone: Callable[[Survey, Unit], list[Outcome]]
    ) -> None:
        self.survey, self.path, self.files = candidates.survey, candidates.survey.path, candidates.files
        self.launches, self._names_leading_to = launches, cache(candidates.names_leading_to)
        self._run_alone = cache(run_alone)  # its first run will do, though later launches tell more of its inputs

    def at(self, line: int) -> Goal:
        unit = self.survey.unit_at(line)
        if unit is None:
            return Goal(self.path, line, range(0), {})
        entered = [
            it.lines.visited for it in self.launches.outcomes.values() if it.trains and not it.lacks_configuration
        ]
        if any((self.path, unit.node.lineno) in visited for visited in entered):
            return Goal(self.path, line, unit.lines, {})
        # A name selects nothing new if a launch has already been where it leads.
        ways = self._names_leading_to(unit).items()
        names = {name: way.distance for name, way in ways if not any(way.line in visited for visited in entered)}
        for stem in {path.stem for visited in entered for path, _ in visited} - {unit.name, unit.top.name}:
            names.pop(stem, None)
        return Goal(self.path, line, unit.lines, names)

    def open(self) -> list[Goal]:
        outcomes = self.launches.outcomes.values()
        return [
            self.at(statement.lineno)
            for statement in self.survey.writes
            if not any(_reaches(outcome, self.survey, statement) for outcome in outcomes)
            and self._needs_launch(statement)
        ]

    def _needs_launch(self, statement: ast.stmt) -> bool:
        """A launch costs far more than a definition on its own, and adds nothing to one that leaves nothing open."""
        survey, unit = self.survey, self.survey.unit_at(statement.lineno)
        if not survey.uses_torch or self._is_aside(statement):
            return False
        if unit is None:
            return not only_loads(statement)
        if drives(statement):
            is_set_up = only_loads(statement) and unit not in survey.trainers
            return not is_set_up and is_trained(self.files, survey, entries_for(survey, unit)[-1])
        if unit in survey.trainers:
            return True
        ran, span = self._run_alone(survey, unit), span_of(survey, statement)
        if any(span & (it.lines.contested | it.lines.escaped) for it in ran):
            return True
        is_reached = any(span & (it.lines.written | it.lines.lost | it.lines.executed) for it in ran)
        is_open = any(span & (it.lines.latent | it.lines.lasting) for it in ran) or (
            bool(ran) and (not is_reached or (builds_writer(statement) and unit.owner is None))
        )
        return is_open and (is_trained_part(survey, unit) or self._has_trained_user(unit))

    def _has_trained_user(self, unit: Unit) -> bool:
        """Or none in view, as when a configuration names it."""
        users = [way for way in self._names_leading_to(unit).values() if way.distance > 1]
        return not users or any(way.is_trained for way in users)

    def _is_aside(self, statement: ast.stmt) -> bool:
        """An option turns it off in set-up, or after training: loading a checkpoint, say."""
        turns = (turn for outcome in self.launches.outcomes.values() if outcome.trains for turn in outcome.turns)
        skipping = [turn for turn in turns if turn.skips(self.path, statement.lineno)]
        return bool(skipping) and all(turn.is_aside for turn in skipping) and not builds_writer(statement)


def span_of(survey: Survey, statement: ast.stmt) -> set[Line]:
    last = statement.body[0].lineno - 1 if isinstance(statement, FunctionNode) else statement.end_lineno or 0
    return {(survey.path, line) for line in range(statement.lineno, max(last, statement.lineno) + 1)}


def _reaches(outcome: Outcome, survey: Survey, statement: ast.stmt) -> bool:
    """Another launch would add little: this one ran the statement on the way to a backward."""
    lines, line = outcome.lines, (survey.path, statement.lineno)
    is_reached = line in lines.visited if isinstance(statement, FunctionNode) else line in lines.executed
    return is_reached and outcome.trains and not is_in_doubt(outcome, line)


def is_in_doubt(outcome: Outcome, line: Line) -> bool:
    """It had to guess the configuration, and the write fails for some guesses."""
    return outcome.lacks_configuration and line in map(line_of, outcome.stories)
