"""Reorders and limits the backwards and updates of one iteration."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, need, quoted, require, shaped, stack
from gradguard.fixes.names import (
    binds,
    calls,
    dotted,
    method,
    reads,
    receiver,
)
from gradguard.fixes.order import Order, order, parameters_of, stepped, steps_after
from gradguard.fixes.rewrite import with_keyword
from gradguard.fixes.syntax import Splice

_OLD_WEIGHTS = "Both losses are measured at the old weights, and each trains only its own optimizer's parameters."


def swap_updates(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file, block = where.file, where.block
    optimizer, steps = need(stepped(block[where.update])), steps_after(block, where.backward)
    require(steps and optimizer not in steps.values())
    last, other = max(steps.items())
    first = need(where.first_backward)
    zeroed = bool(first and optimizer in _zeroed(block[first - 1]))
    group = block[first - zeroed : where.update + 1]
    between = block[where.update + 1 : last + 1]
    require(not any(binds(a) & reads(b) or binds(b) & reads(a) for a in group for b in between))
    require(not any(stepped(node) for node in group[:-1]))
    # The other loss's backward now runs first, and leaves gradients on this network.
    spaced = file.has_gap_after(group[-1])
    lines = [""] * spaced + [f"{optimizer}.zero_grad()"] * (not zeroed) + file.lines_of(group)
    splices = [*file.remove_run(group), file.after(block[last], lines)]
    title = f"Update with {quoted(other)} first, so that both losses see the old weights"
    yield Candidate(title, _OLD_WEIGHTS, splices, "updates", moves=True, once=True)


def move_step(case: Case) -> Iterator[Candidate]:
    """With `inputs=`, or the later loss would add to the gradients that the step is still to use."""
    where = order(case)
    file, block, backward = where.file, where.block, need(case.story.backward).spot
    optimizer, others = need(stepped(block[where.update])), where.optimizers(where.backward)
    _, call = case.call(backward)
    require(method(call) == "backward" and file.holds(block[where.backward], backward.place))
    limited = any(keyword.arg == "inputs" for keyword in call.keywords)
    require(optimizer not in others)
    zeroing = [node for node in block[where.update + 1 : where.backward] if _zeroed(node) == {optimizer}]
    inputs = parameters_of(file, block[where.update], others)
    splices = [] if limited else [with_keyword(file, call, "inputs", inputs)]
    yield _move(where, [block[where.update], *zeroing], splices, _OLD_WEIGHTS)


def move_copy(case: Case) -> Iterator[Candidate]:
    """For an update that uses no gradients: loading, averaging, clipping."""
    where = order(case)
    update, form = where.block[where.update], need(case.story.write).form
    require(not calls(update, "backward", "step") and form != "step")
    require(form == "load" or where.first_backward is None)
    yield _move(where, [update], [], "The loss is measured at the old weights, and the update comes after it.")


def limit_backward(case: Case) -> Iterator[Candidate]:
    """With `inputs=`, a backward skips the part of the graph that only leads to other parameters."""
    file, call = case.call(need(case.story.backward).spot)
    statement = file.statement(need(case.story.backward).spot.place)
    require(method(call) == "backward" and not any(keyword.arg == "inputs" for keyword in call.keywords))
    block = file.block(statement)
    optimizers = list(steps_after(block, block.index(statement)).values())
    require(optimizers)
    splice = with_keyword(file, call, "inputs", parameters_of(file, statement, optimizers))
    title = f"Limit the backward to the parameters of {' and '.join(map(quoted, optimizers))}"
    yield Candidate(title, "This loss no longer adds to the gradients of other parameters.", [splice], "values")


def retain_graph(case: Case) -> Iterator[Candidate]:
    """Only for two backwards in one iteration. With an update between them, the proof finds a stale graph."""
    where = order(case)
    require(not any(calls(node, "step") for node in where.block[where.update : where.backward]))
    file, call = case.call(need(case.story.freed_by).spot)
    title = "Keep the graph for the second backward, which adds to the gradients"
    effect = "Both losses' gradients are summed, and the graph lives longer."
    yield Candidate(title, effect, [with_keyword(file, call, "retain_graph", "True")], "values")


def drop_backward(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file = where.file
    place = next(p for p in stack(need(case.story.backward).spot) if file.holds(where.block[where.backward], p))
    statement = shaped(file.statement(place), ast.Expr)
    require(method(statement.value) == "backward")
    require(not any(calls(node, "step", "zero_grad") for node in where.block[where.update : where.backward]))
    splice = file.remove(statement, comments=False)
    yield Candidate("Remove the second backward of the same loss", "Its gradient counts once.", [splice], "losses")


def _move(where: Order, moving: list[ast.stmt], splices: list[Splice], effect: str) -> Candidate:
    file, block = where.file, where.block
    for node in block[where.update + 1 : where.backward + 1]:
        require(not (binds(node) & reads(moving[0]) or binds(moving[0]) & reads(node)))
    splices = [*splices, *map(file.remove, moving), file.after(block[where.backward], file.lines_of(moving))]
    first_line = file.code(moving[0]).partition("\n")[0]
    title = f"Move {quoted(first_line)} after the backward, which then sees the old weights"
    return Candidate(title, effect, splices, "updates", moves=True)


def _zeroed(statement: ast.stmt) -> set[str | None]:
    simple = isinstance(statement, ast.Expr)
    return {dotted(receiver(call) or call) for call in calls(statement, "zero_grad") if simple}
