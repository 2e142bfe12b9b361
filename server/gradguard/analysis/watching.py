"""One run that imagines a write to every variable of a file, so that each hover only has to read it."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome, Outcomes
from gradguard.analysis.running import execute
from gradguard.autograd.tensors import Action
from gradguard.interpreter.choices import options_of
from gradguard.interpreter.evaluation import Interpreter
from gradguard.interpreter.frames import Site
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import Batch, Input, TensorValue, has_shadow, is_likely, shadow_of
from gradguard.limits import LIMITS
from gradguard.rules.story import Insight
from gradguard.stories.breaches.training import training_of
from gradguard.stories.insights import Insights, Seen
from gradguard.stories.spots import describe_lost, spot_of
from gradguard.stories.trace import Trace

Variable = ast.Name | ast.Attribute | ast.arg
# Not the node: a run outlives its file's tree when an edit leaves alone what it read.
Position = tuple[int, int, int | None, int | None]


def _position(node: Variable) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class _Read(NamedTuple):
    variable: Variable
    value: Value
    site: Site


class Watching(Interpreter):
    """Imagines a write wherever a variable of one file is read or bound. None of them changes the run."""

    def __init__(self, watched: Path, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.watched = watched
        self.seen: dict[Position, list[Seen]] = defaultdict(list)
        self.lost: dict[Position, tuple[Site, Unknown]] = {}  # may be a tensor, but was not used as one
        self._reads: list[_Read] = []  # by the statement that is running

    def evaluate(self, node: ast.expr) -> Value:
        value = super().evaluate(node)
        if isinstance(node, Variable) and self._is_watched():
            self._reads.append(_Read(node, value, self._imagine(node, value)))
        return value

    def note_binding(self, target: ast.AST | None, value: Value) -> None:
        super().note_binding(target, value)
        if isinstance(target, Variable) and self._is_watched():
            self._imagine(target, value)

    def block(self, statements: list[ast.stmt]) -> None:
        if not self._is_watched():
            return super().block(statements)
        function = self.frame.function
        for parameter, _ in function.parameters() if function and statements is function.node.body else ():
            self._imagine(parameter, self.frame.names[parameter.arg])
        self._imagine_again()  # after the header of this block
        callers, self._reads = self._reads, []
        try:
            for statement in statements:
                super().block([statement])
                self._imagine_again()
                self._reads.clear()
        finally:
            self._reads = callers

    def _is_watched(self) -> bool:
        return self.frame.module.outline.source.path == self.watched

    def _imagine_again(self) -> None:
        """The statement that reads a tensor may be the one that saves it."""
        own = [read for read in self._reads if read.site.frame is self.frame]
        self._reads[:] = [read for read in self._reads if read.site.frame is not self.frame]
        for variable, value, site in own:
            ended = self.switch(site.path)
            self._imagine(variable, value)
            self.switch(ended)

    def _imagine(self, variable: Variable, value: Value) -> Site:
        tape, site = tape_of(self), Site(self.frame, variable, self.steps, self.loop_pass, self.path)
        for cond, option in options_of(value.now(self)):
            if isinstance(option, Unknown) and not option.plain and self.logic.meets(cond, self.path):
                if has_shadow(option) or (is_likely(option) and isinstance(option, (Input, Batch))):
                    option = shadow_of(self, option)
                elif option.sources or is_likely(option):
                    self.lost.setdefault(_position(variable), (site, option))
            if isinstance(option, TensorValue) and self.logic.meets(cond, self.path):
                action = Action(site, "method", "add_", target=variable, refuses_overlap=True)
                seen = Seen(tape.imagine(cond, option, action), tape.simplified(option.base.needs), option.leaf)
                self.seen[_position(variable)].append(seen)
        return site


class _Watch:
    """A watching run that has ended. What a write would break is worked out when it is asked about."""

    def __init__(self, outcome: Outcome, machine: Watching, trace: Trace) -> None:
        self.outcome, self._machine, self._trace = outcome, machine, trace
        self._known: dict[Position, Insight | None] = {}

    def insight(self, position: Position) -> Insight | None:
        if position not in self._known:
            self._known[position] = self._work_out(position)
        return self._known[position]

    def _work_out(self, position: Position) -> Insight | None:
        seen = self._machine.seen.get(position, [])
        for each in seen:
            tape_of(self._machine).check_imagined(each.write)
        insight = Insights(self._trace).of(seen, is_write=False) if seen else None
        if insight:
            insight = replace(insight, training=training_of(self._trace, {each.write.tensor for each in seen}))
        if position not in self._machine.lost:
            return insight
        site, value = self._machine.lost[position]
        if insight is None and (spot := spot_of(site)):
            insight = Insight(spot, is_write=False)
        return insight and replace(insight, lost=insight.lost or describe_lost(value), harmless=None)


class Watches:
    """Keeps the last few, each until its entry point's outcome is replaced. A run's machine is large."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        self._kept: dict[tuple[Entry, Path], _Watch] = {}

    def insight(self, entry: Entry, path: Path, variable: Variable) -> Insight | None:
        return self._watch(entry, path).insight(_position(variable))

    def prepare(self, entry: Entry, path: Path) -> None:
        self._watch(entry, path)

    def _watch(self, entry: Entry, path: Path) -> _Watch:
        outcomes = self._outcomes
        outcome, watch = outcomes.get(entry), self._kept.pop((entry, path), None)
        if watch is None or watch.outcome is not outcome:
            cautious = entry._replace(is_cautious=True)
            start = execute(outcomes.files, cautious, outcomes.poll, machine=partial(Watching, path)).start
            assert isinstance(start.m, Watching)
            start.m.poll = lambda: None  # an answer is not left half worked out
            watch = _Watch(outcome, start.m, start.trace)
        self._kept[entry, path] = watch
        for oldest in list(self._kept)[: -2 * LIMITS.watched_launches]:
            del self._kept[oldest]
        return watch
