"""Loops. A long one runs its first pass and its last one or two, which stand for the rest."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.frames import Pass
from gradguard.interpreter.scopes import assign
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


def _indices(m: Machine, series: Series, breadth: int) -> Iterator[int]:
    length, started, milestones, node = series.length, m.steps, m.milestones, m.node
    is_inner = m.loop_pass is not None
    if series.marks is not None:
        for index in series.marks:
            if m.steps - started >= LIMITS.loop_steps and index < length - 1:
                m.gap("limit", "a costly loop skips to its last item")
                yield from series.marks[-1:] if series.marks[-1] == length - 1 else ()
                return
            yield index
    elif length <= 1 or m.expected_length == length:
        yield from range(length)
    elif length <= m.short_loop and breadth <= LIMITS.breadth:
        for index in range(length):
            is_costly = m.milestones != milestones and m.steps - started > LIMITS.costly_steps
            if index == length - 1 or not is_costly:
                yield index
    else:
        yield 0
        if breadth > LIMITS.one_pass_breadth:
            m.gap("limit", "a loop that is nested deep in others runs once")
            return
        # A loop that counts up to its first backward gets there pass by pass.
        index = 1
        while index < min(m.short_loop, length - 2) and m.milestones == milestones and _waits(m, node, breadth):
            yield index
            index += 1
        # A third pass shows what takes three steps to go wrong. With a large model, two epochs of two show that too.
        is_nested = is_inner or m.milestones - milestones > _MILESTONES_OF_A_PASS
        is_costly = m.steps - started > LIMITS.costly_steps and (is_nested or m.milestones == milestones)
        if length > 2 and not is_costly and (m.milestones != milestones or _is_periodic(m, node)):
            yield length - 2
        yield length - 1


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
    iterable = m.evaluate(node.iter)
    m.node = node.iter
    series = iterable.series(m)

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
        outer, started, milestones, logic = m.loop_pass, m.steps, m.milestones, m.logic
        breadth = (outer.breadth if outer else 1) * 3
        endless = isinstance(node.test, ast.Constant)
        finished, counted, sampled = FALSE, 0, 0
        try:
            while m.path and sampled < (
                3 if m.milestones != milestones and m.steps - started < 4 * LIMITS.costly_steps else 2
            ):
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
                exact = exact and (m.milestones == milestones or m.steps - started <= LIMITS.costly_steps)
                if exact:
                    counted += 1
                else:
                    sampled = max(sampled, 0) + 1
                    finished = logic.either(finished, logic.without(m.path, test))
                    m.switch(test)
                weight = LONG - 2 if not exact and sampled == (1 if counted else 2) else 1
                m.loop_pass = Pass(node, started, weight, outer, breadth, assumed=bool(finished))
                body()
                if breadth > LIMITS.one_pass_breadth:
                    break
        finally:
            m.loop_pass = outer
        m.join(finished)

    _loop(m, node, run)
