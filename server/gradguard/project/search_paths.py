"""Folders that a file adds to `sys.path`, where it spells them simply."""

from __future__ import annotations

import ast
import os
from pathlib import Path

from gradguard.interpreter.outline import Outline, nested_statements
from gradguard.interpreter.unknowns import label_of

_UNCHANGED = frozenset(["abspath", "realpath", "normpath", "str", "Path", "fspath", "resolve", "absolute", "as_posix"])
_MAX_DEPTH = 20


def added_paths(outline: Outline) -> list[Path]:
    file = outline.source.path
    folders: list[str | None] = []
    names: dict[str, str | None] = {}

    def value(node: ast.expr, depth: int = 0) -> str | None:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str) else None
        if isinstance(node, ast.Name):
            return str(file) if node.id == "__file__" else names.get(node.id)
        if isinstance(node, ast.BinOp):
            left, right = value(node.left, depth + 1), value(node.right, depth + 1)
            return left and right and (os.path.join(left, right) if isinstance(node.op, ast.Div) else left + right)
        if isinstance(node, ast.Attribute):
            inner = value(node.value, depth + 1)
            return (
                os.pardir
                if node.attr == "pardir"
                else inner and os.path.dirname(inner)
                if node.attr == "parent"
                else None
            )
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute) and node.value.attr == "parents":
            inner, level = value(node.value.value, depth + 1), getattr(node.slice, "value", None)
            parents = Path(inner).parents if inner else ()
            return str(parents[level]) if isinstance(level, int) and 0 <= level < len(parents) else None
        if not isinstance(node, ast.Call):
            return None
        name, receiver = label_of(node), [node.func.value] if isinstance(node.func, ast.Attribute) else []
        parts = [value(argument, depth + 1) for argument in node.args or receiver]
        known = [part for part in parts if part is not None]
        if name in ("getcwd", "cwd"):
            return str(file.parent)
        if not known or len(known) < len(parts):
            return None
        return (
            os.path.dirname(known[0])
            if name == "dirname"
            else os.path.join(*known)
            if name in ("join", *_UNCHANGED)
            else None
        )

    for statement in (inner for top in outline.tree.body for inner in nested_statements(top)):
        if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
            names[target.id] = value(statement.value)
        elif isinstance(statement, ast.AugAssign) and label_of(statement.target) == "path":
            folders += map(value, getattr(statement.value, "elts", ()))
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and call.args:
            on_path = isinstance(call.func, ast.Attribute) and label_of(call.func.value) == "path"
            folders += [value(call.args[-1])] if on_path and label_of(call) in ("append", "insert") else []
    return [Path(os.path.normpath(file.parent / folder)) for folder in folders if folder and "\0" not in folder]
