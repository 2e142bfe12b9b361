"""The last step of a plan: where a finding still hangs on a guess, jedi is asked, and its answer is run.

Answers are entry points, which hold no positions. So while the user types, the last ones are run without asking.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.candidates import RUN_WITH_CLASS, entries_for
from gradguard.analysis.entries import Entry
from gradguard.analysis.garbage import collected_at_once
from gradguard.analysis.inferred import Typed
from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.planning import Plan, as_called
from gradguard.analysis.verdict import line_of
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import priors
from gradguard.limits import LIMITS
from gradguard.project.evidence import Caller, Evidence, Type, Types, parameters_of
from gradguard.project.survey import Unit, lines_of
from gradguard.rules.story import places_in
from gradguard.source.text import SourceError
from gradguard.stories.lines import Line


class _Answer(NamedTuple):
    entries: tuple[Entry, ...] = ()
    replaces_guess: bool = False


class _Kept(NamedTuple):
    answer: _Answer
    searched: frozenset[Path]
    edits: int


class Inquiries:
    """Keeps the last answers for each file."""

    def __init__(self) -> None:
        self.edits = 0  # to any file, since any may hold a new caller
        self._kept: dict[Path, dict[Hashable, _Kept]] = {}

    def revise(self, plan: Plan, may_ask: bool) -> None:
        if not (plan.survey.uses_torch and plan.survey.writers and plan.path.suffix == ".py"):
            return
        before, now = self._kept.get(plan.path, {}), dict[Hashable, _Kept]()
        evidence = Evidence(plan.index)

        def answer(question: Hashable, ask: Callable[[], _Answer]) -> _Answer:
            kept = before.get(question)
            if may_ask and (kept is None or kept.edits != self.edits):
                with collected_at_once(), closing(evidence):
                    kept = _Kept(ask(), frozenset(evidence.searched), self.edits)
            if kept is None:
                return _Answer()
            now[question] = kept
            plan.candidates.searched |= kept.searched
            return kept.answer

        _Inquiry(plan, evidence, answer).run()
        self._kept[plan.path] = now if may_ask else before


class _Inquiry:
    def __init__(
        self, plan: Plan, evidence: Evidence, answer: Callable[[Hashable, Callable[[], _Answer]], _Answer]
    ) -> None:
        self._plan, self._survey, self._evidence, self._answer = plan, plan.survey, evidence, answer
        self._alone = [it for entry, it in plan.ran.items() if entry.kind != "script" and entry.path == plan.path]
        alarms = (story for story in plan.stories() if story.severity != "information")
        self._alarms = {line_of(it) for it in alarms if any(place.path == plan.path for place in places_in(it))}

    def run(self) -> None:
        for outcome in self._alone:
            if doubts := self._doubts(outcome):
                entry, called = outcome.entry, frozenset[str]().union(*outcome.arguments_behind.values())
                answer = self._answer((entry, doubts), partial(self._with_types, entry, doubts, called))
                if ran := self._run(answer):
                    self._plan.inferred[entry] = [it.entry for it in ran]
                    self._plan.called_by.update({it.entry: self._plan.called_by[entry] for it in ran})
                if answer.replaces_guess and ran and not any(it.stopped or _knows_less(it, outcome) for it in ran):
                    self._plan.overruled.add(entry)
        for unit in self._survey.writers:
            own = [it for it in self._alone if it.entry.name == unit.top.name]
            if unit.owner and own and not priors.is_initialiser(unit.name):
                self._ask_about_method(unit, own)

    def _ask_about_method(self, method: Unit, own: list[Outcome]) -> None:
        lines = {(self._plan.path, line) for statement in method.writes for line in lines_of(statement)}
        if self._is_seen_elsewhere(lines, method.top.name):
            return
        name, reached = (method.top.name, method.name), {line for it in own for line in lines & it.lines.written}
        if not reached and "forward" in method.top.methods:
            self._run(self._answer(("overrides", name), partial(self._overriders, method)))
        updates = (
            it for it in method.writes if isinstance(it, ast.AugAssign) and self._survey.writes_arguments(method)
        )
        sure = reached.union((self._plan.path, statement.lineno) for statement in updates)
        hits_others = any(sure & it.lines.latent for it in own) or (reached and self._survey.writes_own_state(method))
        if method.name not in RUN_WITH_CLASS and (reached & self._alarms or hits_others):
            ran = self._run(self._answer(("callers", name), partial(self._callers, method)))
            for outcome in own:
                for entry in (outcome.entry, *self._plan.inferred.get(outcome.entry, ())):
                    self._plan.called_by[entry] = [*self._plan.called_by[entry], *ran]

    def _run(self, answer: _Answer) -> list[Outcome]:
        ran = []
        for entry in answer.entries:
            with suppress(SourceError):  # an old answer may name a file that is gone
                ran.append(self._plan.run(entry))
        return ran

    def _is_seen_elsewhere(self, lines: set[Line], name: str) -> bool:
        """A launch or a caller got to these writes, and knew what they hit."""
        others = (it for entry, it in self._plan.ran.items() if (entry.path, entry.name) != (self._plan.path, name))
        return any(lines & (it.lines.written | it.lines.without_grad) for it in others)

    def _doubts(self, outcome: Outcome) -> frozenset[str]:
        """The parameters that a finding of this run, or the lack of one, may hang on."""
        parameters = [parameter for unit in self._started(outcome.entry) for parameter in parameters_of(unit)]
        if any(line_of(story) in self._alarms and story.severity != "information" for story in outcome.stories):
            guessed = (it for it in parameters if not (it.annotation and label_of(it.annotation).endswith("Tensor")))
            return frozenset(parameter.arg for parameter in guessed)
        lost = (
            names
            for line, names in outcome.arguments_behind.items()
            if line[0] == self._plan.path and not self._is_seen_elsewhere({line}, outcome.entry.name)
        )
        return frozenset().union(*lost).intersection(parameter.arg for parameter in parameters)

    def _started(self, entry: Entry) -> list[Unit]:
        """The definitions that an entry point hands its guesses to."""
        top = self._survey.units.get(entry.name)
        if top is None or entry.kind == "function":
            return [top] if top else []
        called = top.methods.get(entry.method or "forward") or (None if entry.method else top.methods.get("__call__"))
        return list(dict.fromkeys(filter(None, [top.methods.get("__init__"), called])))

    def _with_types(self, entry: Entry, doubts: frozenset[str], called: frozenset[str]) -> _Answer:
        """One run for each class that a parameter may have. Only one that is `called` can add a finding."""
        known: dict[tuple[str, bool], Types] = {}
        for unit in self._started(entry):
            for name in (it.arg for it in _guessed(unit) if it.arg in doubts):
                types = self._evidence.types_of(self._survey, unit, name, only_if_complete=name not in called)
                objects = tuple(it for it in types.options if it.kind in ("instance", "definition"))
                is_one_kind = len({it.kind for it in types.options}) == 1
                if objects:
                    known[name, unit.name == "__init__"] = Types(objects, types.is_complete and is_one_kind)
                elif types.is_complete and is_one_kind:
                    known[name, unit.name == "__init__"] = Types(types.options[:1], True)
        most = max((len(types.options) for types in known.values()), default=0)
        entries = tuple(
            entry._replace(types=tuple(Typed(*key, it.options[number % len(it.options)]) for key, it in known.items()))
            for number in range(min(most, LIMITS.callers))
        )
        return _Answer(entries, most <= LIMITS.callers and all(types.is_complete for types in known.values()))

    def _callers(self, method: Unit) -> _Answer:
        callers = dict.fromkeys(self._evidence.callers_of(self._survey, method))
        entries = (entry for caller in callers for entry in self._entries_of(caller, method.top))
        return _Answer(tuple(dict.fromkeys(entries))[: LIMITS.callers])

    def _entries_of(self, caller: Caller, cls: Unit) -> Iterator[Entry]:
        survey, unit, receiver = caller
        for entry in entries_for(survey, unit)[:1]:
            # One that serves inference runs too: it may show that a write is harmless.
            entry = as_called(self._plan.files, survey, unit, entry, self._plan.drivers) or entry
            if receiver == "self":
                yield entry._replace(path=self._plan.path, name=cls.name)
            elif receiver:
                of_constructor = unit.name == "__init__" or receiver not in (it.arg for it in parameters_of(unit))
                typed = Typed(receiver, of_constructor, Type("instance", cls.name, self._plan.path))
                yield entry._replace(types=(typed,))
            else:
                yield entry

    def _overriders(self, method: Unit) -> _Answer:
        """A write to what an abstract method returns can only be judged in the subclasses."""
        called = self._survey.vocabulary(method).calls
        abstract = [unit for name, unit in method.top.methods.items() if name in called and _is_abstract(unit)]
        found = (subclass for unit in abstract[:1] for subclass in self._evidence.overriders_of(self._survey, unit))
        entry = entries_for(self._survey, method)[0]
        return _Answer(
            tuple(entry._replace(path=it.path, name=unit.name) for it, unit in islice(found, LIMITS.callers))
        )


def _knows_less(typed: Outcome, guessed: Outcome) -> bool:
    """Its silence may then come from losing the graph."""
    return any(typed.run.gaps[kind] > guessed.run.gaps[kind] for kind in ("escape", "lost"))


def _guessed(unit: Unit) -> list[ast.arg]:
    """The others get their defaults, or are tried both ways."""
    signature = getattr(unit.node, "args", None)
    if not isinstance(signature, ast.arguments):
        return []
    defaults = [
        *zip(reversed([*signature.posonlyargs, *signature.args]), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    kept = {parameter for parameter, default in defaults if default and getattr(default, "value", True) is not None}
    settings = {it for it in parameters_of(unit) if it.annotation and _says_all(it.annotation)}
    return [parameter for parameter in parameters_of(unit) if parameter not in kept | settings]


def _says_all(annotation: ast.expr) -> bool:
    """It names only tensors, numbers and configurations, which the entry point has already gone by."""
    if isinstance(annotation, ast.BinOp):
        return _says_all(annotation.left) and _says_all(annotation.right)
    if isinstance(annotation, ast.Subscript):
        return all(map(_says_all, getattr(annotation.slice, "elts", [annotation.slice])))
    if isinstance(annotation, ast.Constant):
        return not isinstance(annotation.value, str)
    name = label_of(annotation)
    return name in ("bool", "int", "float", "str") or name.endswith("Tensor") or priors.is_configuration(name)


def _is_abstract(unit: Unit) -> bool:
    """It only raises, passes or holds a docstring."""
    return all(
        isinstance(statement, ast.Raise | ast.Pass) or isinstance(getattr(statement, "value", None), ast.Constant)
        for statement in unit.node.body
    )
