"""What code that did not run would have read."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.interpreter.frames import Frame
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.values import Value

# These ask nothing of a tensor's elements.
MEASURES = frozenset({"shape", "size", "ndim", "dim", "numel", "dtype", "device"})


def free_names(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[ast.expr]:
    """The names, with their attributes, that code would read from the scope that it stands in."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name) and isinstance(node, ast.Name | ast.Attribute):
        if isinstance(node.ctx, ast.Load) and root.id not in local and getattr(node, "attr", "") not in MEASURES:
            yield node
        return
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        inside = list(ast.walk(node))
        stored = {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        declared = {name for each in inside if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
        local |= (stored | {each.arg for each in inside if isinstance(each, ast.arg)}) - declared
    for child in ast.iter_child_nodes(node):
        yield from free_names(child, local)


def peek(frame: Frame | None, node: ast.expr) -> Value | None:
    """What a name holds, without running anything. A tensor or a container stands for its attributes."""
    if isinstance(node, ast.Attribute):
        owner = peek(frame, node.value)
        return owner.attributes.get(node.attr) if isinstance(owner, Instance) else owner
    name = getattr(node, "id", "")
    while frame is not None and name not in frame.names:
        frame = frame.parent
    return frame.names[name] if frame else None
