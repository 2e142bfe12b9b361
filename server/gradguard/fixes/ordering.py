"""Reorders and limits the backwards and updates of one iteration."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile

from gradguard.fixes.candidate import Candidate, Case, need, quoted, require, shaped, stack
from gradguard.fixes.loops import Training, training
from gradguard.fixes.names import (
    binds,
    calls,
    dotted,
    method,
    reads,
    receiver,
)
from gradguard.fixes.order import Order, network_of, order, parameters_of, stepped, steps_after
from gradguard.fixes.rewrite import with_keyword, with_keywords
from gradguard.fixes.syntax import File, Splice

_OLD_WEIGHTS = "Both losses are measured at the old weights, and each trains only its own optimizer's parameters."


def swap_updates(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file, block = where.file, where.block
    optimizer, steps = need(stepped(block[where.update])), steps_after(case, file, block, where.backward)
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
    others, moving = where.optimizers(case, where.backward), _updating(where)
    _, call = case.call(backward)
    require(method(call) == "backward" and file.holds(block[where.backward], backward.place))
    require(stepped(block[where.update]) not in others)
    limited = any(keyword.arg == "inputs" for keyword in call.keywords)
    inputs = parameters_of(file, block[where.update], others)
    yield _move(where, moving, [] if limited else [with_keyword(file, call, "inputs", inputs)], _OLD_WEIGHTS)


def step_after_grad(case: Case) -> Iterator[Candidate]:
    """`autograd.grad` leaves the gradients alone, so the step can simply wait for it."""
    where = order(case)
    require(method(case.call(need(case.story.backward).spot)[1]) == "grad")
    yield _move(where, _updating(where), [], "The derivative is taken at the old weights, as the loss was.")


def merge_steps(case: Case) -> Iterator[Candidate]:
    """For two losses of one forward pass that step the same optimizer in turn."""
    where = order(case)
    optimizer = need(stepped(where.block[where.update]))
    require(optimizer in where.optimizers(case, where.backward))
    between = where.block[where.update : where.backward]
    splices = [where.file.remove(node) for node in between if optimizer in {stepped(node), *_zeroed(node)}]
    title = f"Step {quoted(optimizer)} once, on the gradients of both losses"
    yield Candidate(title, "Both losses are measured at the old weights.", splices, "updates")


def step_after_loop(case: Case) -> Iterator[Candidate]:
    """For a loop that takes its losses, one by one, from a forward pass that came before it."""
    loop = training(case)
    file, body = loop.file, shaped(loop.loop, ast.For).body
    require(_picks_from_graph(case, loop))
    places = stack(need(case.story.write).spot) if case.story.write else []
    updates = (n for n in body if calls(n, "step") or any(file.holds(n, place) for place in places))
    backward = body.index(next(node for node in file.enclosing(loop.backward) if node in body))
    update = body.index(need(next(updates, None)))
    require(backward < update)
    # Clipping belongs to the step, and whatever reads the loop's variables does not.
    own = binds(loop.loop)
    before = [node for node in body[:backward] if _zeroed(node)]
    after = [
        node
        for node in body[backward + 1 :]
        if node is body[update] or (isinstance(node, ast.Expr) and _is_update(node) and not reads(node) & own)
    ]
    require(not reads(body[update]) & (own - binds(body[update])))
    splices = [*map(file.remove, before + after), file.below(loop.loop, file.lines_of(after))]
    splices += [file.before(loop.loop, file.lines_of(before))] if before else []
    title = "Step once, after the loop, on the gradients of all its losses"
    effect = "Every loss is measured at the old weights, and there are fewer updates."
    yield Candidate(title, effect, splices, "updates", moves=True)
    home, call = case.call(need(case.story.backward).spot)
    yield Candidate(title, effect, [*splices, with_keyword(home, call, "retain_graph", "True")], "updates", moves=True)


def steps_in_own_loop(case: Case) -> Iterator[Candidate]:
    """For a loop over optimizers and losses that share a forward pass."""
    loop = training(case)
    file, header = loop.file, shaped(loop.loop, ast.For)
    require(loop.backward in header.body and not header.orelse)
    steps = steps_after(case, file, header.body, header.body.index(loop.backward))
    # Whatever follows the step, such as a scheduler's, may rely on it.
    moving = header.body[need(min(steps, default=None)) :]
    varying = binds(ast.Expr(header.target))
    require(reads(moving[0]) & varying and all(reads(node) & binds(header) <= varying | binds(node) for node in moving))
    _, call = case.call(need(case.story.backward).spot)
    require(method(call) == "backward" and file.holds(loop.backward, need(case.story.backward).spot.place))
    # With `inputs=`, no loss adds to the gradients that another optimizer is still to use.
    limited = with_keywords(
        file, call, inputs=parameters_of(file, loop.backward, list(steps.values())), retain_graph="True"
    )
    splices = [*limited, *map(file.remove, moving), file.below(header, _own_loop(file, header, moving))]
    # Two optimizers may share weights, whose first gradient the second would clear.
    earlier = header.body[: header.body.index(loop.backward)]
    if zeroing := [node for node in earlier if _zeroed(node).intersection(steps.values())]:
        require(all(reads(node) & binds(header) <= varying for node in zeroing))
        splices += [*map(file.remove, zeroing), file.before(header, _own_loop(file, header, zeroing))]
    effect = "Every loss is measured at the old weights, and each trains only its own optimizer's parameters."
    yield Candidate(
        "Step the optimizers in a loop of their own, after all the backwards", effect, splices, "updates", moves=True
    )


def _own_loop(file: File, header: ast.For, body: list[ast.stmt]) -> list[str]:
    opening = f"for {file.code(header.target)} in {file.code(header.iter)}:"
    require("\n" not in opening)
    return [opening, *(file.indent_unit + line for line in file.lines_of(body))]


def _picks_from_graph(case: Case, loop: Training) -> bool:
    header = shaped(loop.loop, ast.For)
    indices = binds(ast.Expr(header.target))
    indexed = (
        node.value for node in ast.walk(header) if isinstance(node, ast.Subscript) and reads(node.slice) & indices
    )
    return any(case.had_graph(loop.file, node) for node in [*ast.walk(header.iter), *indexed])


def _is_update(statement: ast.stmt) -> bool:
    return bool(calls(statement, "step", "update", "unscale_", "zero_grad", "clip_grad_norm_", "clip_grad_value_"))


def _updating(where: Order) -> list[ast.stmt]:
    """The update, with its scheduler's step, and with whatever would clear its gradients before it came."""
    block, update = where.block, where.block[where.update]
    require(not calls(update, "backward"))
    later = block[where.update + 1 : where.backward]
    following = list(takewhile(lambda node: isinstance(node, ast.Expr) and calls(node, "step", "update"), later))
    optimizers = set(filter(None, map(stepped, [update, *following])))
    owners = optimizers | {network_of(where.file, update, optimizer) for optimizer in optimizers}
    return [update, *following, *(node for node in later if _zeroed(node) and _zeroed(node) <= owners)]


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
    optimizers = list(steps_after(case, file, block, block.index(statement)).values())
    require(optimizers)
    splice = with_keyword(file, call, "inputs", parameters_of(file, statement, optimizers))
    title = f"Limit the backward to the parameters of {' and '.join(map(quoted, optimizers))}"
    yield Candidate(title, "This loss no longer adds to the gradients of other parameters.", [splice], "values")


def retain_graph(case: Case) -> Iterator[Candidate]:
    """Only for two backwards in one iteration. With an update between them, the proof finds a stale graph."""
    where = order(case)
    require(not any(calls(node, "step") for node in where.block[where.update : where.backward]))
    yield _retain(case)


def retain_anyway(case: Case) -> Iterator[Candidate]:
    """For backwards in different functions, or with a step between them that the proof finds harmless."""
    require(need(case.story.freed_by).spot != need(case.story.backward).spot)
    yield _retain(case)


def retain_in_loop(case: Case) -> Iterator[Candidate]:
    """For a loop that goes back through one graph many times, as for the rows of a Jacobian."""
    require(case.story.freed_by)
    if any(run.stepped for run in case.transcripts):
        loop = training(case)
        require(not calls(loop.loop, "step") and _picks_from_graph(case, loop))
    yield _retain(case)


def retain_until_step(case: Case) -> Iterator[Candidate]:
    """For a loop that gathers gradients, through a shared part, for a step that follows it."""
    loop = training(case)
    later = (node for around in loop.file.enclosing(loop.loop) for node in _after(loop.file.block(around), around))
    require(case.story.freed_by and not calls(loop.loop, "step") and any(map(stepped, later)))
    yield _retain(case)


def _after(block: list[ast.stmt], statement: ast.stmt) -> list[ast.stmt]:
    return block[block.index(statement) + 1 :]


def retain_for_grad(case: Case) -> Iterator[Candidate]:
    """A derivative that is taken on the way is not meant to use the graph up."""
    require(method(case.call(need(case.story.freed_by).spot)[1]) == "grad")
    yield _retain(case)


def _retain(case: Case) -> Candidate:
    file, call = case.call(need(case.story.freed_by).spot)
    title = "Keep the graph for the second backward, which adds to the gradients"
    effect = "Both losses' gradients are summed, and the graph lives longer."
    return Candidate(title, effect, [with_keyword(file, call, "retain_graph", "True")], "values")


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
