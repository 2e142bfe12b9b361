"""Starts afresh after each backward: a total, a list or a module's state."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from gradguard.analysis.holders import Holder
from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, shaped, stack
from gradguard.fixes.loops import (
    callee_name,
    field_of,
    for_each,
    holders_of,
    kept_in,
    owner_name,
    state_names,
    training,
)
from gradguard.fixes.names import (
    GROWS,
    assignments,
    binds,
    calls,
    can_rebind,
    carried_over,
    dotted,
    given_values,
    method,
    own_nodes,
    reads,
    receiver,
)
from gradguard.fixes.stores import stays_full
from gradguard.fixes.syntax import File, Function, Loop

_DROPPED = "Gradients no longer flow back into earlier iterations."
_AFRESH = "Each backward starts afresh: nothing carries over from earlier iterations."


def reset_total(case: Case) -> Iterator[Candidate]:
    """For `total += loss` with a backward on the total."""
    carry, backward = need(case.story.carry), need(case.story.backward).spot
    file, adding = case.statement(carry.use or carry.spot)
    name = need(_accumulated(adding) or _joined(adding))
    starts = [value for node, value in given_values(file.scope(adding), name) if node.lineno < adding.lineno]
    start = need(next(filter(_is_empty if _joined(adding) else _is_zero, reversed(starts)), None))
    scope = file.scope(adding)
    statements = (file.statement(place) for place in stack(backward) if place.path == file.path)
    ending = need(next((node for node in statements if file.scope(node) is scope), None))
    require(name in _feeding(file, ending))
    lines = [f"{name} = {_one_line(file, start)}"]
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
    file, call = case.call(need(case.story.carry).spot)
    store = need(dotted(need(receiver(call))))
    require(method(call) in GROWS and not stays_full(file, field_of(store)))
    home, ending = case.statement(need(case.story.backward).spot)
    feeding = {field_of(name) for name in _feeding(home, ending) | _feeding(loop.file, loop.backward)}
    renewed = [loop.loop, home.scope(ending)] if home.scope(ending) is not loop.file.scope(loop.loop) else [loop.loop]
    held = [each.expression for each in holders_of(case, loop, store)]
    for name in dict.fromkeys([*state_names(case, loop), *held]):
        if name in _assigned_in(loop.loop):
            continue  # each iteration has a new list, which is its state
        owner = name.removesuffix(_last(name))
        appends = calls(loop.loop, "append") + (calls(file.tree, "append") if owner else [])
        grown = {each for node in appends if (each := dotted(receiver(node) or node))}
        alike = {each for each in grown if _last(each)[0] == _last(name)[0] or (not owner and each.isidentifier())}
        kept = {each for each in alike if not any(assignments(scope, each) for scope in renewed)}
        names = dict.fromkeys([name, *sorted(owner + _last(each) for each in kept if field_of(each) in feeding)])
        title = f"Clear {quoted(name)} after each backward, so that old entries drop out"
        lines = [f"{each}.clear()" for each in names]
        yield Candidate(title, _AFRESH, [loop.at_end(lines)], "updates")


def _assigned_in(node: ast.AST) -> set[str | None]:
    return {dotted(each) for each in own_nodes(node) if isinstance(getattr(each, "ctx", None), ast.Store)}


def _one_line(file: File, value: ast.expr) -> str:
    return code if "\n" not in (code := file.code(value)) else ast.unparse(value)


def _last(name: str) -> str:
    """The last step of a name: `.rewards`, `["rewards"]`, or all of `rewards`."""
    return name[max(name.rfind("."), name.rfind("["), 0) :]


def fresh_default(case: Case) -> Iterator[Candidate]:
    """For `def features(x, found=[])`, whose one list serves every call."""
    file, statement = case.statement(need(case.story.carry).spot)
    function = shaped(file.scope(statement), ast.FunctionDef)
    arguments = function.args
    pairs = [*zip(arguments.args[::-1], arguments.defaults[::-1], strict=False)]
    for argument, default in [*pairs, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]:
        if default and ast.unparse(default) == "[]" and (name := argument.arg) in binds(statement):
            first = function.body[ast.get_docstring(function) is not None]
            lines = [f"if {name} is None:", f"{file.indent_unit}{name} = []"]
            splices = [file.replace(default, "None"), file.before(first, lines)]
            yield Candidate(
                f"Give each call a new {quoted(name)}, so that old entries drop out", _AFRESH, splices, "updates"
            )


def reset_kept_total(case: Case) -> Iterator[Candidate]:
    """For `self.penalty += term`: detached, the old terms would stay in every later loss."""
    _, statement = case.statement(need(case.story.carry).spot)
    require(_accumulated(statement))
    yield from reset_attribute(case, only_to_zero=True)


def reset_attribute(case: Case, only_to_zero: bool = False) -> Iterator[Candidate]:
    """Gives a module's state the value that its constructor gave it."""
    loop, carry = training(case), need(case.story.carry)
    file, statement = case.statement(carry.spot)
    constructor = need(next((node for node in _methods(file, statement) if node.name == "__init__"), None))
    for name in kept_in(statement, carry.name):
        for _, start in given_values(constructor, name)[-1:]:
            # Only names that mean the same in the loop: the module itself, and globals of the same file.
            free = {node.id for node in ast.walk(start) if isinstance(node, ast.Name)} - {"self"}
            require(not free or (file.path == loop.file.path and not any(can_rebind(file, n, start) for n in free)))
            require(not only_to_zero or _is_zero(start))
            holders, owner = holders_of(case, loop, name), owner_name(case, loop)
            if owner and len(holders) < 2:
                holders = [Holder(owner + name.removeprefix("self"), owner, field_of(name), "")]
            require(holders)
            line = partial(_reset_line, ast.unparse(start), name.removeprefix("self"))
            title = f"Reset {quoted(holders[0].expression)} after each backward, so that no state carries over"
            for lines in for_each(loop, holders, line):
                yield Candidate(title, _AFRESH, [loop.at_end(lines)], "updates")


def _reset_line(value: str, suffix: str, name: str) -> str:
    owner = name.removesuffix(suffix)
    return f"{name} = " + re.sub(r"\bself\b", lambda _: owner, value)


def call_reset(case: Case) -> Iterator[Candidate]:
    """The program often has a function that resets or detaches the state, and does not call it often enough."""
    loop, carry = training(case), need(case.story.carry)
    file, statement = case.statement(carry.spot)
    state = {name for name in kept_in(statement, carry.name) if name.startswith("self.")}
    own = [node for node in _methods(file, statement) if node is not file.scope(statement) and _takes(node, 1)]
    resets = {node.name for node in own if node.name != "__init__" and binds(node) & state}
    require(resets)
    inside = next(place for place in stack(carry.spot) if loop.file.holds(loop.loop, place))
    model = need(callee_name(case.call(inside)[1], None))
    for name in sorted(state):
        # Each layer of a kind has its own state.
        if len(holders := holders_of(case, loop, name)) > 1:
            for reset in sorted(resets):
                title = f"Call {quoted(f'{reset}()')} of each {quoted(holders[0].owner_class)} after each backward"
                for each in for_each(loop, holders, partial(_call_line, reset)):
                    yield Candidate(
                        f"{title}, so that the old graph is dropped", _DROPPED, [loop.at_end(each)], "updates"
                    )
    lines = []
    with attempt:
        lines = [f"{need(owner_name(case, loop))}.{name}()" for name in sorted(resets)]
    for place in stack(carry.spot):
        with attempt:
            other = case.draft.file(place.path)
            for node in ast.walk(other.tree):
                if isinstance(node, Function) and _takes(node, 1) and calls(node, *resets):
                    if isinstance(other.parent[node], ast.ClassDef):
                        lines += [f"{model}.{node.name}()"] if node.name != "__init__" else []
                    elif re.search(rf"\b{node.name}\b", loop.file.text):
                        lines.append(f"{node.name}({model})")
    # What the call gave before the loop is part of the state too: `observation = env.reset()`.
    earlier = [node for node in own_nodes(loop.file.scope(loop.loop)) if isinstance(node, ast.Assign)]
    assigned = {ast.unparse(node.value): ast.unparse(node) for node in earlier if node.lineno < loop.loop.lineno}
    for line in dict.fromkeys(assigned.get(each, each) for each in lines):
        title = f"Call {quoted(line)} after each backward, so that the old graph is dropped"
        yield Candidate(title, _DROPPED, [loop.at_end([line])], "updates")


def _call_line(function: str, field: str) -> str:
    return f"{field.rpartition('.')[0]}.{function}()"


def restart_variables(case: Case) -> Iterator[Candidate]:
    """For a simulation or a sequence that each iteration is to run from its start."""
    loop = training(case)
    file, block = loop.file, loop.file.block(loop.loop)
    # With no loop of its own, the state would never be used again.
    inner = [node for node in loop.loop.body if isinstance(node, Loop)]
    evolving = {name for node in inner for name in carried_over(node.body) if given_values(node, name)}
    carried = evolving.intersection(carried_over(loop.loop.body))
    earlier = [node for node in block[: block.index(loop.loop)] if isinstance(node, ast.Assign)]
    starts = [node for node in earlier if binds(node) <= carried and not reads(node) & carried]
    require(starts and not any(calls(node, "Parameter", "requires_grad_") for node in starts))
    names = " and ".join(map(quoted, sorted(set().union(*map(binds, starts)))))
    splices = [*map(file.remove, starts), file.before(loop.loop.body[0], file.lines_of(starts))]
    yield Candidate(f"Start {names} afresh in each iteration", _AFRESH, splices, "updates", moves=True, once=True)


def _methods(file: File, statement: ast.stmt) -> list[Function]:
    owner = shaped(file.parent.get(file.scope(statement)), ast.ClassDef)
    return [node for node in owner.body if isinstance(node, Function)]


def _takes(function: Function, count: int) -> bool:
    arguments = function.args
    return len(arguments.args) >= count >= len(arguments.args) - len(arguments.defaults) and not function.decorator_list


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


def _joined(statement: ast.stmt) -> str | None:
    """The `rows` of `rows = torch.cat([rows, row])`."""
    if isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call) and call.args:
        name = dotted(statement.targets[0])
        is_join = method(call) in ("cat", "concat", "vstack", "hstack")
        return name if is_join and name in map(dotted, getattr(call.args[0], "elts", [])) else None
    return None


def _is_empty(node: ast.expr) -> bool:
    """A tensor with no elements."""
    sizes = (size for call in calls(node, "empty", "zeros") for given in call.args for size in ast.walk(given))
    given = (list(map(ast.unparse, call.args)) for call in calls(node, "tensor", "Tensor", "FloatTensor"))
    return any(getattr(size, "value", None) == 0 for size in sizes) or any(each in ([], ["[]"]) for each in given)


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
