"""Which names a piece of code reads, binds and calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.syntax import File, Function, Scope

GROWS = {"append", "appendleft", "extend", "insert", "add", "push", "put"}


def dotted(node: ast.AST) -> str | None:
    """`self.cache["k"]` for a name with attributes and constant keys; None for anything else."""
    base = node
    while isinstance(base, ast.Attribute) or (isinstance(base, ast.Subscript) and isinstance(base.slice, ast.Constant)):
        base = base.value
    return ast.unparse(node).replace("'", '"') if isinstance(base, ast.Name) else None


def method(node: ast.AST) -> str:
    """The last name of what a call calls."""
    callee = node.func if isinstance(node, ast.Call) else None
    return callee.attr if isinstance(callee, ast.Attribute) else callee.id if isinstance(callee, ast.Name) else ""


def receiver(node: ast.AST) -> ast.expr | None:
    return node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def calls(node: ast.AST, *names: str) -> list[ast.Call]:
    return [call for call in ast.walk(node) if isinstance(call, ast.Call) and method(call) in names]


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """A scope's nodes in order, without the insides of the scopes within it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Scope):
            yield from own_nodes(child)


def reads(node: ast.AST) -> set[str]:
    found = set()
    for child in ast.walk(node):
        if isinstance(child, ast.AugAssign):
            found.add(dotted(child.target))
        elif isinstance(child, ast.Name | ast.Attribute | ast.Subscript) and isinstance(child.ctx, ast.Load):
            found.add(dotted(child))
    return {name for name in found if name}


def binds(node: ast.AST) -> set[str]:
    """What is assigned, assigned into or appended to."""
    found = set()
    for child in own_nodes(node):
        if isinstance(child, ast.Name | ast.Attribute | ast.Subscript) and isinstance(child.ctx, ast.Store):
            private = isinstance(node, ast.stmt) and any(
                isinstance(clause, ast.comprehension) and child in ast.walk(clause.target) for clause in ast.walk(node)
            )
            if not private:
                found.add(dotted(child) or dotted(unindexed(child)))
        elif method(child) in GROWS - {"add"} and (container := receiver(child)):
            found.add(dotted(container))
    return {name for name in found if name}


def unindexed(node: ast.expr) -> ast.expr:
    """`x` for `x.data[0][1]`."""
    while isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in ("data", "T", "mT")):
        node = node.value
    return node


def assignments(scope: ast.AST, name: str) -> list[ast.Assign | ast.AnnAssign]:
    """The statements `name = value`, in order."""
    return [
        node
        for node in own_nodes(scope)
        if (isinstance(node, ast.Assign) and [dotted(target) for target in node.targets] == [name])
        or (isinstance(node, ast.AnnAssign) and node.value and dotted(node.target) == name)
    ]


def given_values(scope: ast.AST, name: str) -> list[tuple[ast.stmt, ast.expr]]:
    """The same with each value, and also from `other = name = value` and `other, name = 1, value`."""
    found: list[tuple[ast.stmt, ast.expr]] = []
    for node in own_nodes(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign) and (value := node.value):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                pairs = [(target, value)]
                if (
                    isinstance(target, ast.Tuple)
                    and isinstance(value, ast.Tuple)
                    and len(target.elts) == len(value.elts)
                ):
                    pairs = list(zip(target.elts, value.elts, strict=True))
                found += [(node, given) for each, given in pairs if dotted(each) == name]
    return found


def carried_over(block: list[ast.stmt]) -> list[str]:
    """What a loop's body sets, and may read before it has set it."""
    set_before: set[str] = set()
    early: set[str] = set()
    for node in block:
        if hasattr(node, "body") and not isinstance(node, ast.If):
            inner = set(carried_over(node.body)) | (reads(node) - binds(node))
            early |= inner - set_before - binds(ast.Expr(getattr(node, "target", ast.Constant(0))))
        else:
            early |= reads(node) - set_before
        set_before |= binds(node) if not isinstance(node, ast.If) else set()
    return sorted(early & set().union(*map(binds, block)))


def can_rebind(file: File, name: str, at: ast.AST) -> bool:
    """Whether `name = ...` there would set the variable that `name` reads there."""
    scope = file.scope(at)
    if not isinstance(scope, Function):
        return isinstance(scope, ast.Module)
    return any(
        (isinstance(node, ast.arg) and node.arg == name)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Global | ast.Nonlocal) and name in node.names)
        for node in own_nodes(scope)
    )


def read_later(file: File, name: str, statement: ast.stmt) -> bool:
    """Whether anything could see a new value that this statement gives to a variable."""
    scope = file.scope(statement)
    if isinstance(scope, ast.Module) or any(isinstance(n, ast.Global | ast.Nonlocal) for n in own_nodes(scope)):
        return True
    for node in [statement, *file.loops(statement)]:
        if node is not statement and isinstance(node, ast.For) and name in binds(ast.Tuple([node.target], ast.Load())):
            break
        if node is not statement and any(name in reads(inner) for inner in getattr(node, "body", [])):
            return True
    end = (statement.end_lineno or 0, statement.end_col_offset or 0)
    later = (node for node in ast.walk(scope) if isinstance(node, ast.Name) and (node.lineno, node.col_offset) >= end)
    return any(node.id == name for node in later)


def fresh(file: File, wanted: str) -> str:
    """A name that the file does not use."""
    used = {node.id for node in ast.walk(file.tree) if isinstance(node, ast.Name)}
    while wanted in used:
        wanted += "_"
    return wanted
