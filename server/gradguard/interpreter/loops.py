"""Loops. A long one runs its first pass and its last one or two, which stand for the rest."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.frames import Fork, Pass
from gradguard.interpreter.outline import nested_statements
from gradguard.interpreter.scopes import assign
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import LONG, Series, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine


_MILESTONES_OF_A_PASS = 3


def iterate(m: Machine, series: Series, visit: Callable[[Value], None]) -> None:
    """Run `visit` on the items. Paths that it ends stay ended."""
    if series.push:
        series.push(visit)
        return
    node, outer, started, logic = m.node, m.loop_pass, m.steps, m.logic
    planned = len(series.marks) if series.marks is not None else series.length
    breadth = (outer.breadth if outer else 1) * (max(planned, 1) if planned <= m.short_loop else 3)
    previous = -1
    m.sampled_loops += series.assumed
    try:
        for index in _indices(m, series, breadth):
            if not m.path:
                break
            m.tick()
            is_last = index == series.length - 1
            m.loop_pass, m.node = Pass(node, started, index - previous, outer, breadth, is_last, series.assumed), node
            previous = index
            present = series.present(index) if series.present else TRUE
            absent = logic.without(m.path, present)
            if m.narrow(present):
                visit(series.at(index))
            m.join(absent)
    finally:
        m.loop_pass, m.node = outer, node


class _Effort:
    """What a loop has cost and done so far."""

    def __init__(self, m: Machine) -> None:
        self.m, self.node, self.started, self.statements = m, m.node, m.steps, len(m.executed)
        self.milestones, self.effects = m.milestones, m.libraries.effects()
        self.is_inner, self.is_repeated = m.loop_pass is not None, m.node in m.rehearsed
        self.rehearsed, self.functions = len(m.rehearsed), len(m.visited)

    @property
    def steps(self) -> int:
        return self.m.steps - self.started

    @property
    def trains(self) -> bool:
        return self.m.milestones != self.milestones

    @property
    def is_costly(self) -> bool:
        return self.steps > LIMITS.costly_steps

    @property
    def is_heavy(self) -> bool:
        """It trains a large model, and makes no more passes than show what one carries to the next."""
        return self.trains and self.steps > self.m.heavy_steps

    @property
    def is_idle(self) -> bool:
        return self.steps > self.m.idle_steps and self.m.libraries.effects() == self.effects

    def repeats_itself(self) -> bool:
        """Of a short loop: one of a row of like blocks, or of epochs, can stand for those in the middle."""
        if self.trains:
            return self.is_costly
        return (
            self.steps > self.m.idle_steps and _has_run_whole(self.m, self.node) and not _names_parts(self.m, self.node)
        )

    def has_shown_all(self) -> bool:
        """It only evaluates, or it is a later epoch that runs nothing that the earlier one did not."""
        m = self.m
        if self.is_idle and m.libraries.records_nothing():
            m.gap("limit", "a costly loop that records no graph runs once")
            return True
        if self.is_heavy and len(m.rehearsed) > self.rehearsed and not _awaits_later_pass(m, self.node):
            m.gap("limit", "a costly loop over epochs runs once")
            return True
        return self.is_repeated and self.trains and len(m.executed) == self.statements

    def warms_up(self) -> bool:
        """It has not got to the backward in a function that it calls: a replay memory must fill first, say."""
        m, outline = self.m, self.m.frame.module.outline
        if not isinstance(self.node, ast.stmt):
            return False
        codes = [module.outline.vocabulary(node) for node, module in islice(m.visited.items(), self.functions, None)]
        named = (node for name in outline.vocabulary(self.node).calls for node in outline.functions.get(name, ()))
        return any(map(m.libraries.mentions_milestone, [*codes, *map(outline.vocabulary, named)]))

    def finish(self) -> None:
        if self.trains and self.is_costly:
            self.m.rehearsed.add(self.node)


def _indices(m: Machine, series: Series, breadth: int) -> Iterator[int]:
    length = series.length
    if series.marks is not None:
        yield from _marked(m, series.marks, length)
    elif length <= 1 or m.expected_length == length:
        yield from range(length)
    else:
        effort, is_short = _Effort(m), length <= m.short_loop and breadth <= LIMITS.breadth
        yield 0
        if breadth > LIMITS.one_pass_breadth:
            m.gap("limit", "a loop that is nested deep in others runs once")
        elif not effort.has_shown_all():
            yield from _middle(m, effort, length, breadth, is_short)
            yield length - 1
            effort.finish()


def _marked(m: Machine, marks: list[int], length: int) -> Iterator[int]:
    if len(marks) <= LIMITS.short_loop:
        yield from marks
        return
    effort = _Effort(m)
    for index in marks:
        is_idle = m.milestones and effort.is_idle and _has_run_whole(m, effort.node)
        if (is_idle or effort.steps >= LIMITS.loop_steps) and index < length - 1:
            m.gap("limit", "a costly loop skips to its last item")
            yield from marks[-1:] if marks[-1] == length - 1 else ()
            return
        yield index


def _middle(m: Machine, effort: _Effort, length: int, breadth: int, is_short: bool) -> Iterator[int]:
    if is_short:
        yield from takewhile(lambda _: not effort.repeats_itself(), range(1, length - 1))
        return
    # A loop that counts up to its first backward gets there pass by pass.
    index = 1
    while index < min(m.short_loop, length - 2) and not effort.trains and _waits(m, effort.node, breadth):
        yield index
        index += 1
    # A third pass shows what takes three steps to go wrong. With a large model, the next epoch shows that too.
    is_nested = effort.is_inner or m.milestones - effort.milestones > _MILESTONES_OF_A_PASS
    is_costly = effort.is_heavy or (effort.is_costly and (is_nested or not effort.trains))
    if length > 2 and not is_costly and (effort.trains or _is_periodic(m, effort.node) or effort.warms_up()):
        yield length - 2


def _has_run_whole(m: Machine, loop: ast.AST) -> bool:
    """No later item could take a branch that is new."""
    return not isinstance(loop, ast.stmt) or all(statement in m.executed for statement in nested_statements(loop))


def _names_parts(m: Machine, loop: ast.AST) -> bool:
    """A constructor stores each pass's part under a key, by which no other can be found."""
    if not isinstance(loop, ast.stmt) or not m.frame.function or m.frame.function.name != "__init__":
        return False
    targets = (it for statement in nested_statements(loop) for it in getattr(statement, "targets", ()))
    calls = m.frame.module.outline.vocabulary(loop).calls
    return "setattr" in calls or any(isinstance(target, ast.Subscript) for target in targets)


def _awaits_later_pass(m: Machine, loop: ast.AST) -> bool:
    """Code that has not run hangs on a test of the loop's variable, here or in a function that is handed it."""
    counters = {node.id for node in ast.walk(getattr(loop, "target", loop)) if isinstance(node, ast.Name)}
    return not isinstance(loop, ast.For) or any(
        isinstance(statement, ast.If)
        and any(arm and arm[0] not in m.executed for arm in (statement.body, statement.orelse))
        and not counters.isdisjoint(module.outline.vocabulary(statement.test).names)
        for statement, module in m.executed.items()
    )


def _waits(m: Machine, loop: ast.AST, breadth: int) -> bool:
    if not isinstance(loop, ast.stmt) or breadth > LIMITS.breadth:
        return False
    code = m.frame.module.outline.vocabulary(loop)
    return ast.If in code.syntax and m.libraries.mentions_milestone(code)


def _is_periodic(m: Machine, loop: ast.AST) -> bool:
    return isinstance(loop, ast.stmt) and ast.Mod in m.frame.module.outline.vocabulary(loop).syntax


def _loop(m: Machine, node: ast.For | ast.AsyncFor | ast.While, run: Callable[[Callable[[], None]], None]) -> None:
    frame = m.frame
    outer = frame.broke, frame.continued
    frame.broke = FALSE
    entry, folds, exits = m.path, m.logic.folds, (m.throws, len(frame.returns))

    def body() -> None:
        frame.continued = FALSE
        m.block(node.body)
        m.join(frame.continued)

    run(body)
    broke = frame.broke
    frame.broke, frame.continued = outer
    m.block(node.orelse)
    m.join(broke)
    if m.logic.folds != folds and m.path and exits == (m.throws, len(frame.returns)) and not node.orelse:
        m.switch(entry)  # every path that went in comes out, which the folded conditions no longer show


def execute_for(m: Machine, node: ast.For | ast.AsyncFor) -> None:
    read = len(m.options_read)
    iterable = m.evaluate(node.iter)
    m.node = node.iter
    series = iterable.series(m)
    if series.length <= 1 and label_of(node.iter) == "range" and (options := frozenset(m.options_read[read:])):
        # Another launch could make the loop run, or run again: to accumulate gradients, say.
        skipped, taken = ((), tuple(node.body)) if series.length else (tuple(node.body), ())
        m.forks.append(Fork(m.here(), options, skipped, taken=taken))

    def run(body: Callable[[], None]) -> None:
        def visit(item: Value) -> None:
            m.node = node
            assign(m, node.target, item)
            body()

        m.node = node
        iterate(m, series, visit)

    _loop(m, node, run)


def execute_while(m: Machine, node: ast.While) -> None:
    def run(body: Callable[[], None]) -> None:
        m.node = node
        outer, started, logic, effort = m.loop_pass, m.steps, m.logic, _Effort(m)
        breadth = (outer.breadth if outer else 1) * 3
        endless = isinstance(node.test, ast.Constant)
        finished, counted, sampled = FALSE, 0, 0
        try:
            while m.path and sampled < (3 if effort.trains and effort.steps < 4 * LIMITS.costly_steps else 2):
                m.loop_pass = outer
                test = logic.both(m.path, m.evaluate(node.test).truth(m))
                if not test:
                    break
                if not counted + sampled and test != m.path:
                    sampled, test = -1, m.path  # a loop is taken to run
                # A test that the code decides is followed for a few passes; then counters jump ahead.
                exact = (
                    test == m.path and not (endless or sampled) and counted < m.short_loop and breadth <= LIMITS.breadth
                )
                exact = exact and not (effort.is_costly and (effort.trains or effort.is_idle))
                if exact:
                    counted += 1
                else:
                    sampled = max(sampled, 0) + 1
                    finished = logic.either(finished, logic.without(m.path, test))
                    m.switch(test)
                weight = LONG - 2 if not exact and sampled == (1 if counted else 2) else 1
                m.loop_pass = Pass(node, started, weight, outer, breadth, assumed=bool(finished))
                body()
                if breadth > LIMITS.one_pass_breadth or (counted + sampled == 1 and effort.has_shown_all()):
                    break
                if effort.is_heavy and counted + sampled > 1:
                    break
            effort.finish()
        finally:
            m.loop_pass = outer
        m.join(finished)

    _loop(m, node, run)
