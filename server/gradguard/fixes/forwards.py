"""Gives the later loss a graph of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, shaped
from gradguard.fixes.detaching import new_leaf
from gradguard.fixes.loops import training
from gradguard.fixes.names import (
    binds,
    calls,
    dotted,
    given_values,
    reads,
)
from gradguard.fixes.order import Order, forward_statements, network_of, order, order_before_return
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File

_OWN_GRADIENTS = "It becomes a constant there. That loss's optimizer gets the same gradients."
MOST_REPEATED = 1  # statements; beyond that, reordering the updates is the smaller change


def short_again(case: Case) -> Iterator[Candidate]:
    where = order(case)
    candidate, repeated = _again(case, where)
    if repeated <= MOST_REPEATED and not any(
        hasattr(where.block[index], "body") for index in forward_statements(case, where)
    ):
        yield candidate


def again(case: Case) -> Iterator[Candidate]:
    yield _again(case, order(case))[0]


def again_before_return(case: Case) -> Iterator[Candidate]:
    yield _again(case, order_before_return(case))[0]


def _again(case: Case, where: Order) -> tuple[Candidate, int]:
    """Statements that only the later loss needs are moved; those that both need are repeated, and counted."""
    file, block, chosen = where.file, where.block, forward_statements(case, where)
    made = set().union(*(binds(block[index]) for index in chosen))
    users = (index for index in where.feeding(where.backward) if index > where.update)
    position = next((index for index in users if reads(block[index]) & made), where.backward)
    while position - 1 > where.update and calls(block[position - 1], "zero_grad"):
        position -= 1
    staying = [index for index in range(position) if index not in chosen]
    moved = []
    for index in reversed(chosen):
        later = [block[other] for other in staying if other > index]
        between = (block[other] for other in range(index, position) if other not in chosen)
        require(not any(binds(node) & (reads(block[index]) | made) for node in between))
        if any(reads(node) & binds(block[index]) for node in later):
            require(not calls(block[index], "append", "extend"))
            staying.append(index)
        else:
            moved.append(index)
    lines = [line for index in chosen for line in file.lines_of([block[index]], comments=index in moved)]
    splices = [*(file.remove(block[index]) for index in moved), file.before(block[position], lines)]
    name = quoted(min(binds(block[chosen[-1]])))
    if case.story.write:
        title = f"Compute {name} after the update, from the new weights"
        effect = "The later loss is measured at the updated weights."
    else:
        title, effect = f"Compute {name} again for the second backward", "Each backward gets a graph of its own."
    return Candidate(title, effect, splices, "updates", moves=True), len(chosen) - len(moved)


def head_again(case: Case) -> Iterator[Candidate]:
    """For a reused `score = critic(fake)` in the critic's loss: detaching `score` would stop the critic learning."""
    where = order(case)
    file, block = where.file, where.block
    require(any(calls(node, "step") for node in block[where.update : where.backward]))
    network = need(network_of(file, block[where.backward], where.optimizers(case, where.backward)[0]))
    name = need(need(case.story.carry).name)
    index = need(next((i for i in reversed(range(where.update)) if name in binds(block[i])), None))
    call = shaped(getattr(block[index], "value", None), ast.Call)
    require(dotted(call.func) == network and call.args)
    start, end = file.span(block[index])
    text = file.text[:end]
    for splice in reversed([splice for argument in call.args for splice in call_method(file, argument, "detach")]):
        text = text[: splice.start] + splice.text + text[splice.end :]
    lines = [line.removeprefix(file.indent(block[index])) for line in text[start:].split("\n")]
    use = need(next((node for node in block[where.update + 1 : where.backward + 1] if name in reads(node)), None))
    title = f"Run {quoted(network)} again on a detached input, so that only it is trained"
    yield Candidate(title, "The later loss no longer reaches the other network.", [file.before(use, lines)], "updates")


def detach_foreign(case: Case) -> Iterator[Candidate]:
    """For another network's result in a loss: the fakes in a critic's, the advantage in an actor's."""
    where = order(case)
    first = where.first_backward
    with attempt:
        yield from _detach_in(case, where, where.backward, where.update if first is None else first, "later")
    if case.story.rule == "freed-graph":
        yield from _detach_in(case, where, where.update, where.backward, "earlier")


def detach_at_frontier(case: Case) -> Iterator[Candidate]:
    """The same, wherever the run shows that result going into the loss: in a helper, a method or a loop."""
    later, earlier = need(case.story.backward).spot.place, case.story.freed_by
    runs = case.transcripts
    losses = [[later]] + ([[earlier.spot.place], [earlier.spot.place, later]] if earlier else [])
    for places in losses:
        edges = [each for run in runs for at in places for each in run.foreign.get((at.path, at.line), ())]
        for depth in (0, -1) if edges else ():
            with attempt:
                chosen = [(case.draft.file(path), span) for path, span in dict.fromkeys(each[depth] for each in edges)]
                nodes = [(file, file.expression_at(span)) for file, span in chosen]
                require(not any(f"{dotted(node)}.grad" in reads(file.tree) for file, node in nodes))
                names = " and ".join(dict.fromkeys(quoted(file.code(node)) for file, node in nodes))
                title = f"Detach {names} in a loss that does not train it, so that gradients stop there"
                splices = [splice for file, node in nodes for splice in call_method(file, node, "detach")]
                yield Candidate(title, _OWN_GRADIENTS, splices, "values", stands_alone=True, cuts="others")


def leaf_between(case: Case) -> Iterator[Candidate]:
    """For a backward in two stages, `hidden.backward(sent.grad)`: the first is meant to stop at `sent`."""
    file, call = case.call(need(case.story.backward).spot)
    for given in (node for each in [*call.args, *call.keywords] for node in ast.walk(each)):
        if isinstance(given, ast.Attribute) and given.attr == "grad" and (name := dotted(given.value)):
            for _, value in given_values(file.scope(call), name)[:1]:
                title = f"Make {quoted(name)} a new leaf, so that the first backward stops there"
                yield Candidate(title, "The second backward carries its gradient on.", new_leaf(file, value), "updates")


def ahead_after_step(case: Case) -> Iterator[Candidate]:
    """For a result that only the next iteration's loss uses. Detached, it would never train anything."""
    loop = training(case)
    where = Order(loop.file, loop.loop.body, 0, 0)
    first, backward = where.index(need(case.story.save).spot), where.index(need(case.story.backward).spot)
    require(first < backward and first not in where.feeding(backward))
    yield from after_step(case)


def after_step(case: Case) -> Iterator[Candidate]:
    """For a result that the next iteration trains through, as `value = next_value` is."""
    loop = training(case)
    file, body = loop.file, loop.loop.body
    where = Order(file, body, 0, 0)
    first, update = where.index(need(case.story.save).spot), where.index(need(case.story.write).spot)
    statements, stale = [body[first]], binds(body[first])
    needed = set().union(*map(reads, body[: first + 1] + body[update:]), [need(case.story.carry).name])
    for node in body[first + 1 : update]:
        if isinstance(node, ast.Assign) and reads(node) & stale and binds(node) & needed:
            statements, stale = [*statements, node], stale | binds(node)
    changed = set().union(*map(binds, body[first : update + 1]))
    require(first < update and isinstance(body[first], ast.Assign) and not reads(body[first]) & changed)
    title = f"Compute {quoted(min(binds(body[first])))} again after the update, for the next iteration"
    splices = [file.below(body[update], file.lines_of(statements, comments=False))]
    yield Candidate(title, "The next loss is measured at the updated weights.", splices, "updates", moves=True)


def _detach_in(case: Case, where: Order, backward: int, other: int, which: str) -> Iterator[Candidate]:
    """In the statements that only this backward needs."""
    file, block = where.file, where.block
    feeding, shared = where.feeding(backward), where.feeding(other)
    own = [index for index in [*feeding, backward] if index not in shared]
    carry = case.story.carry
    names = [carry.name] if carry and carry.name else []
    names += [name for index in reversed(feeding) if index < where.update for name in sorted(binds(block[index]))]
    for name in dict.fromkeys(names):
        made = max((index for index in range(where.update) if name in binds(block[index])), default=-1)
        nodes = (node for index in own if index > made for node in ast.walk(block[index]))
        uses = [node for node in nodes if isinstance(node, ast.expr) and dotted(node) == name]
        with attempt:
            require(any(case.had_graph(file, node) or case.was_unknown(file, node) for node in uses))
            require(f"{name}.grad" not in reads(file.tree))
            splices = [s for node in uses if not _is_query(file, node) for s in call_method(file, node, "detach")]
            require(splices)
            title = f"Detach {quoted(name)} in the {which} loss, so that gradients stop there"
            yield Candidate(title, _OWN_GRADIENTS, splices, "values", cuts="others")


def _is_query(file: File, node: ast.expr) -> bool:
    """Whether a detach would be pointless for this use."""
    return getattr(file.parent[node], "attr", "") in (
        "backward",
        "detach",
        "data",
        "item",
        "shape",
        "size",
        "device",
        "dtype",
    )
