"""Cuts or resets what carries an old graph into a later loss."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, shaped, stack
from gradguard.fixes.names import (
    GROWS,
    assignments,
    binds,
    calls,
    can_rebind,
    dotted,
    method,
    own_nodes,
    reads,
    receiver,
    unindexed,
)
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File, Function, Loop, NotApplicable, Splice
from gradguard.rules.story import Spot

# The proof tells which of these fits: on the wrong sort of value, each changes the values or leaves the finding.
_DETACHED = (
    "{0}.detach()",
    "tuple(part.detach() for part in {0})",
    "[part.detach() for part in {0}]",
    "type({0})(*(part.detach() for part in {0}))",
    "[tuple(part.detach() for part in parts) for parts in {0}]",
    "{{key: part.detach() for key, part in {0}.items()}}",
)
_TRUNCATED = "Its value still carries over, but gradients no longer flow back into earlier iterations."
_CONSTANT = "It becomes a constant: this loss no longer trains what computed it."
_AFRESH = "Each backward starts afresh: nothing carries over from earlier iterations."


@dataclass(frozen=True)
class Training:
    """The innermost loop that runs the backward."""

    file: File
    loop: Loop
    backward: ast.stmt  # the statement of that function which runs it

    def runs(self, spot: Spot) -> bool:
        return any(self.file.holds(self.loop, place) for place in stack(spot))

    def at_end(self, lines: list[str]) -> Splice:
        """After the backward, and after whatever else its block does with this iteration's tensors."""
        statement = self.backward
        while isinstance(parent := self.file.parent[statement], ast.With):
            statement = parent
        block = self.file.block(statement)
        for later in block[block.index(statement) + 1 :]:
            if any(isinstance(node, ast.Continue | ast.Break | ast.Return) for node in ast.walk(later)):
                break
            statement = later
        return self.file.after(statement, lines)


def training(case: Case) -> Training:
    for place in stack(need(case.story.backward).spot):
        with attempt:
            file, statement = case.statement(place)
            if loops := file.loops(statement):
                return Training(file, loops[0], statement)
    raise NotApplicable


def is_recurrent(case: Case) -> bool:
    """Whether the loop itself renews what is carried, as opposed to reusing something made before it."""
    with attempt:
        return training(case).runs(need(case.story.carry).spot)
    return False


def detach_between_passes(case: Case) -> Iterator[Candidate]:
    """After the backward, so that gradients still flow through every use within one iteration."""
    loop = training(case)
    for name in _state(case, loop):
        if name.isidentifier() and not can_rebind(loop.file, name, loop.backward):
            continue
        title = f"Detach {quoted(name)} after each backward, so that gradients stop there"
        for form in _DETACHED:
            splice = loop.at_end([f"{name} = {form.format(name)}"])
            yield Candidate(title, _TRUNCATED, [splice], "values", last_if_it_cuts=True)


def detach_where_kept(case: Case) -> Iterator[Candidate]:
    carry = need(case.story.carry)
    for spot in (carry.spot, *carry.others):
        with attempt:
            file, statement = case.statement(spot)
            value: ast.expr = need(getattr(statement, "value", None))
            kept = value.args if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) else [value]
            targets = getattr(statement, "targets", [])
            if targets and isinstance(targets[0], ast.Tuple) and not isinstance(value, ast.Tuple):
                kept = []
            for part in (part for node in kept for part in _parts(node)):
                with attempt:
                    title = f"Detach {quoted(file.code(part))} where it is kept, so that gradients stop there"
                    yield Candidate(title, _CONSTANT, call_method(file, part, "detach"), "values", last_if_it_cuts=True)
            for name in _kept_in(statement, carry.name) if targets else ():
                title = f"Detach {quoted(name)} where it is kept, so that gradients stop there"
                for form in _DETACHED:
                    splice = file.after(statement, [f"{name} = {form.format(name)}"])
                    yield Candidate(title, _CONSTANT, [splice], "values", last_if_it_cuts=True)


def detach_where_used(case: Case) -> Iterator[Candidate]:
    file, node = case.expression(need(case.story.carry).operand)
    title = f"Detach {quoted(file.code(node))} in the later loss, so that gradients stop there"
    yield Candidate(title, _CONSTANT, call_method(file, node, "detach"), "values")


def reset_total(case: Case) -> Iterator[Candidate]:
    """For `total += loss` with a backward on the total."""
    carry, backward = need(case.story.carry), need(case.story.backward).spot
    file, adding = case.statement(carry.use or carry.spot)
    name = need(_accumulated(adding))
    starts = [node for node in assignments(file.scope(adding), name) if _is_zero(need(node.value))]
    start = need(next((node for node in reversed(starts) if node.lineno < adding.lineno), None))
    scope = file.scope(adding)
    statements = (file.statement(place) for place in stack(backward) if place.path == file.path)
    ending = need(next((node for node in statements if file.scope(node) is scope), None))
    require(name in _feeding(file, ending))
    lines = file.lines_of([start], comments=False)
    title = f"Reset {quoted(name)} for each backward, so that old losses drop out"
    first = need(next((n for n in file.enclosing(adding) if file.block(n) is file.block(ending)), None) or ending)
    if first is not ending:
        yield Candidate(title, _AFRESH, [file.before(first, lines)], "updates")
    else:
        # The backward runs only now and then, so the total must go on growing until it does.
        yield Candidate(title, _AFRESH, [training(case).at_end(lines)], "updates")


def clear_list(case: Case) -> Iterator[Candidate]:
    """For a list that the loss is made of, with the lists that are filled alongside it."""
    loop = training(case)
    _, call = case.call(need(case.story.carry).spot)
    # Code that samples from a store counts on its staying full.
    require(method(call) in GROWS and not calls(loop.file.scope(loop.backward), "sample", "choice", "choices"))
    feeding = _feeding(loop.file, loop.backward)
    grown = {dotted(need(receiver(node))) for node in calls(loop.loop, "append") if receiver(node)}
    fresh = {name for name in grown if name and assignments(loop.loop, name)}
    for name in _state(case, loop):
        names = [name, *sorted(other for other in (grown & feeding) - fresh - {name} if other)]
        title = f"Clear {quoted(name)} after each backward, so that old entries drop out"
        yield Candidate(title, _AFRESH, [loop.at_end([f"{each}.clear()" for each in names])], "updates")


def reset_attribute(case: Case) -> Iterator[Candidate]:
    """Gives a module's state the value that its constructor gave it."""
    loop, carry = training(case), need(case.story.carry)
    file, statement = case.statement(carry.spot)
    owner = need(_owner(case, loop))
    constructor = need(next((node for node in _methods(file, statement) if node.name == "__init__"), None))
    for name in _kept_in(statement, carry.name):
        for start in assignments(constructor, name)[-1:]:
            # Only names that mean the same in the loop: the module itself, and globals of the same file.
            free = {node.id for node in ast.walk(start) if isinstance(node, ast.Name)} - {"self"}
            require(not free or (file.path == loop.file.path and not any(can_rebind(file, n, start) for n in free)))
            lines = [re.sub(r"\bself\b", owner, line) for line in file.lines_of([start], comments=False)]
            title = (
                f"Reset {quoted(owner + name.removeprefix('self'))} after each backward, so that no state carries over"
            )
            yield Candidate(title, _AFRESH, [loop.at_end(lines)], "updates")


def call_reset(case: Case) -> Iterator[Candidate]:
    """The program often has a function that resets or detaches the state, and does not call it often enough."""
    loop, carry = training(case), need(case.story.carry)
    file, statement = case.statement(carry.spot)
    state = {name for name in _kept_in(statement, carry.name) if name.startswith("self.")}
    own = [node for node in _methods(file, statement) if node is not file.scope(statement) and _takes(node, 1)]
    resets = {node.name for node in own if node.name != "__init__" and binds(node) & state}
    require(resets)
    inside = next(place for place in stack(carry.spot) if loop.file.holds(loop.loop, place))
    model = need(_callee(case.call(inside)[1], None))
    lines = [f"{owner}.{name}()" for owner in filter(None, [_owner(case, loop)]) for name in sorted(resets)]
    for place in stack(carry.spot):
        with attempt:
            other = case.draft.file(place.path)
            for node in ast.walk(other.tree):
                if isinstance(node, Function) and _takes(node, 1) and calls(node, *resets):
                    if isinstance(other.parent[node], ast.ClassDef):
                        lines += [f"{model}.{node.name}()"] if node.name != "__init__" else []
                    elif re.search(rf"\b{node.name}\b", loop.file.text):
                        lines.append(f"{node.name}({model})")
    for line in dict.fromkeys(lines):
        title = f"Call {quoted(line)} after each backward, so that the old graph is dropped"
        yield Candidate(
            title, "Gradients no longer flow back into earlier iterations.", [loop.at_end([line])], "updates"
        )


def _state(case: Case, loop: Training) -> list[str]:
    """How the loop's own function can name what is carried."""
    carry = need(case.story.carry)
    names: list[str] = []
    for spot in (carry.spot, *carry.others):
        with attempt:
            file, statement = case.statement(spot)
            kept = _kept_in(statement, carry.name)
            if file.path == loop.file.path and file.holds(loop.loop, spot.place):
                names += kept
            elif spot is carry.spot:
                owner = _owner(case, loop)
                names += [owner + name[4:] for name in kept if owner and name.startswith("self.")]
                names += [
                    name for name in kept if name in reads(loop.file.scope(loop.backward)) and "self." not in name
                ]
    return list(dict.fromkeys(names))


def _kept_in(statement: ast.stmt, name: str | None) -> list[str]:
    """What a statement keeps values in; only the one called `name`, if there is such a one."""
    names = sorted(binds(statement))
    whole = [dotted(unindexed(node)) for node in getattr(statement, "targets", []) if isinstance(node, ast.Subscript)]
    names = list(dict.fromkeys([*filter(None, whole), *names]))
    return [each for each in names if name and f".{each}".endswith(f".{name}")] or names


def _owner(case: Case, loop: Training) -> str | None:
    """The loop's name for the `self` of the carrying statement: "model.encoder"."""
    places, owner = stack(need(case.story.carry).spot), "self"
    for inner, outer in zip(places, places[1:], strict=False):  # noqa: RUF007
        if loop.file.holds(loop.loop, inner) or not f"{owner}.".startswith("self."):
            return owner if loop.file.holds(loop.loop, inner) else None
        file, statement = case.statement(inner)
        callee = _callee(case.call(outer)[1], getattr(file.scope(statement), "name", None))
        if callee is None:
            return None
        owner = callee + owner.removeprefix("self")
    return owner if loop.file.holds(loop.loop, places[-1]) else None


def _callee(call: ast.Call, function: str | None) -> str | None:
    """The object that a call runs a method of."""
    return dotted(need(receiver(call)) if receiver(call) and method(call) in (function, "forward") else call.func)


def _methods(file: File, statement: ast.stmt) -> list[Function]:
    owner = shaped(file.parent.get(file.scope(statement)), ast.ClassDef)
    return [node for node in owner.body if isinstance(node, Function)]


def _takes(function: Function, count: int) -> bool:
    arguments = function.args
    return len(arguments.args) >= count >= len(arguments.args) - len(arguments.defaults) and not function.decorator_list


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """The expressions that go into a tuple, a list, a dict or a record."""
    inner: list[ast.expr] = getattr(node, "elts", None) or (node.values if isinstance(node, ast.Dict) else [])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id[:1].isupper():
        inner = [*node.args, *(keyword.value for keyword in node.keywords)]
    if not inner:
        yield node
    for part in inner:
        yield from _parts(part)


def _accumulated(statement: ast.stmt) -> str | None:
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
        return dotted(statement.target)
    if isinstance(statement, ast.Assign):
        value, terms = statement.value, []
        while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub):
            terms += [value.left, value.right]
            value = value.left
        name = dotted(statement.targets[0])
        return name if name in map(dotted, terms) else None
    return None


def _is_zero(node: ast.expr) -> bool:
    numbers = [inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant)]
    return bool(calls(node, "zeros", "new_zeros")) or numbers[:1] == [0]


def _feeding(file: File, statement: ast.stmt) -> set[str]:
    """The names that a statement's values are computed from in its function."""
    names = reads(statement)
    earlier = [node for node in own_nodes(file.scope(statement)) if isinstance(node, ast.stmt)]
    for node in reversed(earlier):
        simple = not hasattr(node, "body")
        if node.lineno < statement.lineno and simple and binds(node) & names:
            names |= reads(node)
        elif node.lineno < statement.lineno and isinstance(node, ast.For) and binds(ast.Expr(node.target)) & names:
            names |= reads(node.iter)
    return names
