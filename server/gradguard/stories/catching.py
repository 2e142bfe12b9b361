"""Whether the code expects PyTorch's error, going by the statements around the line that raises it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from gradguard.interpreter.frames import Site
from gradguard.interpreter.outline import child_blocks, first_line
from gradguard.interpreter.unknowns import label_of

_BLANKETS = frozenset(["Exception", "BaseException"])


def catching(site: Site | None) -> Literal["expected", "swallowed"] | None:
    """It is swallowed where the clause surrounds a whole loop: the program goes on, but its training ends."""
    in_loop = False
    while site is not None:
        outline, line = site.frame.module.outline, getattr(site.node, "lineno", 0)
        function = site.frame.function
        body = function.node.body if function else outline.tree.body
        for statement in reversed(list(_around(body, line)) if isinstance(body, list) else []):
            in_loop |= isinstance(statement, (ast.For, ast.While))
            if isinstance(statement, ast.With) and any(_expects(item.context_expr) for item in statement.items):
                return "expected"
            in_body = isinstance(statement, ast.Try) and line <= (statement.body[-1].end_lineno or 0)
            if (
                in_body
                and isinstance(statement, ast.Try)
                and (clause := next(filter(_takes, statement.handlers), None))
            ):
                code = outline.vocabulary(clause)
                if ast.Raise not in code.syntax and code.calls.isdisjoint(("exit", "quit", "_exit")):
                    return "swallowed" if in_loop else "expected"
        site = site.frame.called_from
    return None


def _around(block: list[ast.stmt], line: int) -> Iterator[ast.stmt]:
    for statement in block:
        if first_line(statement) <= line <= (statement.end_lineno or 0) and hasattr(statement, "body"):
            yield statement
            for inner in child_blocks(statement):
                yield from _around(inner, line)


def _takes(clause: ast.ExceptHandler) -> bool:
    return clause.type is None or _names_error(clause.type)


def _expects(manager: ast.expr) -> bool:
    """`pytest.raises(RuntimeError)`, `contextlib.suppress(RuntimeError)` and the like."""
    return isinstance(manager, ast.Call) and any(map(_names_error, manager.args))


def _names_error(node: ast.expr) -> bool:
    return any(label_of(kind) in {"RuntimeError", *_BLANKETS} for kind in getattr(node, "elts", [node]))
