"""Separates the write from the saved tensor with `.clone()`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import SAME_TRAINING, Candidate, Case, Keeps, attempt, need, quoted, require
from gradguard.fixes.names import assignments, can_rebind, method, read_later, receiver, unindexed
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File

_SEVERAL_RESULTS = {"split", "chunk", "unbind", "tensor_split", "split_with_sizes", "topk", "sort"}


def at_save(case: Case) -> Iterator[Candidate]:
    """The write stays visible to everyone else."""
    save = need(case.story.save)
    file, node = case.expression(save.operand if save.operand and save.what != "result" else save.spot)
    # A call that writes to its argument would write to the copy, and only a comparison can tell.
    is_known = save.operand is not None or save.what == "result"
    keeps: Keeps = "copy" if is_known and not save.operation.endswith("_") else "training"
    if save.what == "result":
        yield _clone(file, node, f"Copy the result of {quoted(save.spot.code)}, which is saved", keeps)
        return
    nodes = [node]
    if save.operand is None:
        # The save is inside the call, and any argument may be the tensor.
        nodes = [*getattr(node, "args", []), *(keyword.value for keyword in getattr(node, "keywords", []))]
    for operand in (each for given in nodes for each in getattr(given, "elts", [given])):
        with attempt:
            title = f"Give {quoted(save.operation)} a copy of {quoted(file.code(operand))} to save"
            yield _clone(file, operand, title, keeps)


def at_write(case: Case) -> Iterator[Candidate]:
    """`x = x.clone()`, for the written variable or one that it is a view of; once for a whole loop if that works."""
    write = need(case.story.write)
    require(case.origin not in ("parameter", "buffer"))
    file, statement = case.statement(write.spot)
    for name, first_use in _variables(file, statement, _written(case)):
        if not (can_rebind(file, name, statement) and read_later(file, name, statement)):
            continue
        title = f"Write to a copy of `{name}`"
        earlier = [node for node in assignments(file.scope(statement), name) if node.lineno < statement.lineno]
        if len(earlier) == 1 and isinstance(earlier[0].value, ast.Name | ast.Attribute):
            yield _clone(file, earlier[0].value, title)
        loops = [loop for loop in file.loops(first_use) if not _assigns(loop, name)]
        for position in [*reversed(loops), first_use]:
            with attempt:
                yield Candidate(title, SAME_TRAINING, [file.before(position, [f"{name} = {name}.clone()"])])


def at_argument(case: Case) -> Iterator[Candidate]:
    """For a call that writes into what it is given."""
    write = need(case.story.write)
    require(write.form in ("flag", "library") and case.origin not in ("parameter", "buffer"))
    file, call = case.call(write.spot)
    require(not isinstance(file.parent[call], ast.Expr))
    for argument in [_written(case)] if write.target else call.args:
        with attempt:
            yield _clone(file, argument, f"Pass a copy of {quoted(file.code(argument))}")


def at_alias(case: Case) -> Iterator[Candidate]:
    """Where the written tensor came to share its memory."""
    require(case.origin not in ("parameter", "buffer"))
    written = need(case.story.write).spot.place
    for alias in case.story.aliases:
        with attempt:
            file, node = case.expression(alias.spot)
            # A copy of the very target would only lose the write.
            require(not file.holds(file.statement(alias.spot.place), written))
            require(alias.relation not in ("data", "numpy"))
            yield _clone(file, node, f"Copy {quoted(alias.spot.code)}, so that the write goes to the copy")


def at_cause(case: Case) -> Iterator[Candidate]:
    file, node = case.expression(case.story.cause)
    require(case.story.detail != "multi-view")
    yield _clone(file, node, f"Give {quoted(file.code(node))} memory of its own with `.clone()`")


def at_source(case: Case) -> Iterator[Candidate]:
    """For a write that reads its own memory."""
    file, statement = case.statement(need(case.story.write).spot)
    value = need(getattr(statement, "value", None))
    for operand in value.args if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) else [value]:
        with attempt:
            yield _clone(file, operand, f"Read from a copy of {quoted(file.code(operand))}")


def _clone(file: File, node: ast.expr, title: str, keeps: Keeps = "training") -> Candidate:
    parent = file.parent[node]
    unpacked = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple)
    require(not unpacked and method(node) not in _SEVERAL_RESULTS and not isinstance(node, ast.Tuple | ast.List))
    return Candidate(title, SAME_TRAINING, call_method(file, node, "clone"), keeps)


def _written(case: Case) -> ast.expr:
    return case.expression(need(case.story.write).target)[1]


def _variables(file: File, statement: ast.stmt, target: ast.expr) -> Iterator[tuple[str, ast.stmt]]:
    """The variable behind a target and those that it was taken from, each with the statement that takes it."""
    seen: set[str] = set()
    while True:
        target = unindexed(target)
        if inner := receiver(target):
            target = inner
            continue
        if not isinstance(target, ast.Name) or target.id in {*seen, "self"} or _is_imported(file, target.id):
            return
        seen.add(target.id)
        yield target.id, statement
        earlier = [node for node in assignments(file.scope(statement), target.id) if node.lineno < statement.lineno]
        if not earlier:
            return
        statement, target = earlier[-1], need(earlier[-1].value)


def _assigns(loop: ast.stmt, name: str) -> bool:
    stores = (node for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    augmented = {node.target for node in ast.walk(loop) if isinstance(node, ast.AugAssign)}
    return any(node.id == name and node not in augmented for node in stores)


def _is_imported(file: File, name: str) -> bool:
    return any(isinstance(node, ast.alias) and (node.asname or node.name) == name for node in ast.walk(file.tree))
