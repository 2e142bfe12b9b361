"""Suspects for a loss with no graph, from the text alone: the cuts that the failing line's names lead back to."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.interpreter.unknowns import label_of

# By the last name in the call, or the attribute.
_CUTS = {
    **dict.fromkeys(("detach", "detach_", "data"), "It takes the values without their graph."),
    **dict.fromkeys(("item", "tolist", "float", "numpy"), "It takes the values out of PyTorch."),
    **dict.fromkeys(("tensor", "Tensor", "FloatTensor", "from_numpy", "Variable"), "It makes a tensor with no graph."),
    **dict.fromkeys(("argmax", "argmin", "long", "int"), "It has no derivative."),
    **dict.fromkeys(("no_grad", "inference_mode"), "It turns gradients off."),
}


def cuts_before(tree: ast.Module, line: int) -> list[tuple[ast.expr, str]]:
    """Within the function that holds the line, latest first."""
    scopes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and _holds(node, line)]
    statements = list(_statements((scopes[-1] if scopes else tree).body, ()))
    wanted = {name for statement, _ in statements if _holds(statement, line) for name in _names(statement, ast.Load)}
    found: dict[ast.expr, str] = {}
    for statement, managers in reversed(statements):
        if _holds(statement, line) or (statement.lineno < line and wanted & _names(statement, ast.Store)):
            wanted |= _names(statement, ast.Load)
            parts = [*ast.walk(statement), *(managers if not _holds(statement, line) else ())]
            found |= {node: _CUTS[name] for node in parts if isinstance(node, ast.expr) and (name := _cut_name(node))}
    return list(found.items())


def _statements(
    block: list[ast.stmt], managers: tuple[ast.expr, ...]
) -> Iterator[tuple[ast.stmt, tuple[ast.expr, ...]]]:
    """The simple ones, each with the `with` items around it."""
    for statement in block:
        if not hasattr(statement, "body"):
            yield statement, managers
        elif not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            inner = managers + tuple(item.context_expr for item in getattr(statement, "items", ()))
            yield from _statements([it for it in ast.iter_child_nodes(statement) if isinstance(it, ast.stmt)], inner)


def _cut_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr if node.attr == "data" else None
    name = label_of(node) if isinstance(node, ast.Call) else None
    is_cast = name == "float" and isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return name if name in _CUTS and not is_cast else None


def _names(statement: ast.stmt, context: type) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)
