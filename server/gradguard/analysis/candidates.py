"""Which definitions could be run on their own for a file, and who calls them. Nothing here runs anything."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.entries import Entry
from gradguard.interpreter.outline import nested_statements
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import priors
from gradguard.limits import LIMITS
from gradguard.project.imports import ImportIndex
from gradguard.project.survey import Survey, Unit
from gradguard.stories.lines import Line

RUN_WITH_CLASS = ("__init__", "__post_init__", "forward", "__call__")
Definition = tuple[Survey, Unit]


class Way(NamedTuple):
    distance: int  # in callers
    line: Line  # of the function that the name leads to
    is_trained: bool = False  # it belongs to a module, or reaches a backward


class Candidates:
    def __init__(self, index: ImportIndex, survey: Survey, across_files: bool) -> None:
        self.index, self.files, self.survey, self.across_files = index, index.files, survey, across_files
        self.searched: set[Path] = set()  # files whose text decided

    def own(self) -> list[Unit]:
        """The file's definitions that may write, or that reach a backward through others."""
        survey = self.survey
        if not survey.uses_torch:
            return [unit for unit in survey.writers if survey.writes_arguments(unit)]
        return list(dict.fromkeys([*survey.writers, *survey.trainers]))

    def callers(self, survey: Survey, unit: Unit) -> list[Definition]:
        found = [(survey, other) for other in survey.mentioning(unit.top.name) if other.top is not unit.top]
        if unit.owner and unit.name not in RUN_WITH_CLASS:
            found = [(survey, other) for other in survey.mentioning(unit.name) if other is not unit] + found
        found = list({other.top: (survey, other) for _, other in reversed(found)}.values())[::-1][: LIMITS.callers]
        if self.across_files and len(found) < LIMITS.callers:
            for other in self.importers(survey, unit, LIMITS.caller_files):
                found += [(other, caller) for caller in other.mentioning(unit.top.name)[:1]]
        return found[: LIMITS.callers]

    def importers(self, survey: Survey, unit: Unit, most: int) -> list[Survey]:
        importing = self.index.importers_of(survey.path, [unit.top.name], using=unit.top.name)
        self.searched.update(importing)
        paths = islice((path for path in importing if unit.top.name in self.files.text(path)), most)
        return list(filter(None, map(self.files.try_survey, paths)))

    def callers_of_imported_writers(self) -> list[Unit]:
        """The file's definitions that hand their tensors to another file's writer."""
        survey, found = self.survey, []
        for statement in self.files.imports(survey.path) if survey.uses_torch and survey.units else ():
            location = self.files.resolve(statement.module, statement.level, survey.path)
            if location is None or location.file is None or location.folder:
                continue
            self.searched.add(location.file)
            writers = self.files.argument_writers(location.file)
            named = statement.names and "*" not in statement.names
            for name in sorted(writers.intersection(statement.names) if named else writers):
                found += survey.mentioning(name)[: LIMITS.callers]
        return found

    def names_leading_to(self, unit: Unit) -> dict[str, Way]:
        """The names by which a launch could select a definition."""
        path = self.survey.path
        built = Way(0, (path, unit.top.methods.get("__init__", unit).node.lineno))
        found = {path.parent.name if path.stem == "__init__" else path.stem: built._replace(distance=1)}
        found |= {unit.top.name: built, unit.name: Way(0, (path, unit.node.lineno))}
        level: list[Definition] = [(self.survey, unit)]
        for distance in range(1, LIMITS.caller_depth + 1):
            users = [user for survey, inner in level for user in self._users(survey, inner)]
            level = [(survey, user) for survey, user in users if user.top.name not in found or user.name not in found]
            for survey, user in level[: LIMITS.callers_per_file]:
                for name in (user.name, user.top.name, survey.path.stem):
                    found.setdefault(
                        name, Way(distance + 1, (survey.path, user.node.lineno), is_trained_part(survey, user))
                    )
            del level[LIMITS.callers_per_file :]
        return {name: way for name, way in found.items() if name not in RUN_WITH_CLASS}

    def is_part(self, survey: Survey, unit: Unit) -> bool:
        """Whether another module uses this one, by itself or through a factory."""
        users = [user for user in self._users(survey, unit) if user[1].top is not unit.top]
        users += [outer for inner in users if inner[1].owner is None for outer in self._users(*inner)]
        return any("forward" in user.top.methods for _, user in users if user.top is not unit.top)

    def _users(self, survey: Survey, unit: Unit) -> Iterator[Definition]:
        name = unit.top.name if unit.name in RUN_WITH_CLASS else unit.name
        yield from ((survey, user) for user in survey.mentioning(name) if user is not unit)
        for other in self.importers(survey, unit, LIMITS.callers) if self.across_files else ():
            yield from ((other, user) for user in other.mentioning(unit.top.name)[:1])


def is_trained_part(survey: Survey, unit: Unit) -> bool:
    return unit in survey.trainers or not unit.top.methods.keys().isdisjoint(("forward", "training_step"))


def entries_for(survey: Survey, unit: Unit) -> list[Entry]:
    """A class runs as a whole first; a method of it is the fallback, if that does not get there."""
    if not isinstance(unit.top.node, ast.ClassDef):
        return [Entry(survey.path, "function", unit.name)]
    whole, alone = Entry(survey.path, "class", unit.top.name), Entry(survey.path, "method", unit.top.name, unit.name)
    if unit.owner is None or unit.name in RUN_WITH_CLASS:
        return [whole]
    if not _is_called_by_class(survey, unit):
        return [alone]
    # What `forward` calls only when it is not training is not trained.
    forward = unit.top.methods.get("forward")
    return [whole] if forward and _asks_for_mode(forward) else [whole, alone]


def _is_called_by_class(survey: Survey, unit: Unit) -> bool:
    """By name, from the constructor or `forward`. A hook of Lightning's is called by its trainer."""
    methods, seen, pending = unit.top.methods, {unit.name}, [unit.name]
    while pending:
        for user in survey.mentioning(pending.pop()):
            if user.owner is unit.top and user.name not in seen:
                seen.add(user.name)
                pending.append(user.name)
    return not seen.isdisjoint(RUN_WITH_CLASS) or "training_step" in methods


def _asks_for_mode(forward: Unit) -> bool:
    statements = (node for statement in forward.node.body for node in nested_statements(statement))
    tests = (node for statement in statements if isinstance(statement, ast.If) for node in ast.walk(statement.test))
    return any(label_of(node) == "training" or priors.serves_generation(label_of(node)) for node in tests)
