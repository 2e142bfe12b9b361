"""What a function's own code shows of its variables."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gradguard.interpreter.outline import Outline
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import table


class Uses(NamedTuple):
    tested_for_none: frozenset[str]  # by an `if` statement
    activations: frozenset[str]  # given to an operation that saves its result, which indices and masks are not
    methods: dict[str, set[str]]  # called on each variable, or on the attribute of `self` of that name


_known: WeakKeyDictionary[Outline, dict[ast.AST, Uses]] = WeakKeyDictionary()


def uses_of(outline: Outline, definition: ast.AST) -> Uses:
    known = _known.setdefault(outline, {})
    if definition not in known:
        known[definition] = _uses(definition)
    return known[definition]


def _uses(definition: ast.AST) -> Uses:
    tested: set[str] = set()
    activations: set[str] = set()
    methods: dict[str, set[str]] = defaultdict(set)
    for node in ast.walk(definition):
        if isinstance(node, ast.If):
            tested.update(_tested_for_none(node.test))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            receiver = node.func.value
            if isinstance(receiver, ast.Name) or getattr(getattr(receiver, "value", None), "id", "") == "self":
                methods[label_of(receiver)].add(node.func.attr)
            if _saves_result(node.func.attr):
                activations.update(part.id for part in (receiver, *node.args[:1]) if isinstance(part, ast.Name))
    return Uses(frozenset(tested), frozenset(activations), methods)


def _tested_for_none(test: ast.expr) -> list[str]:
    if isinstance(test, ast.BoolOp):
        return [name for value in test.values for name in _tested_for_none(value)]
    if isinstance(test, ast.UnaryOp):
        return _tested_for_none(test.operand)
    if isinstance(test, ast.Compare) and isinstance(test.left, ast.Name):
        other = test.comparators[0]
        return [test.left.id] if isinstance(other, ast.Constant) and other.value is None else []
    return []


@cache
def _saves_result(name: str) -> bool:
    operation = table.operation(f"torch.{name}")
    behaviour = operation.behaviour(lambda slot: None) if operation else None
    return bool(behaviour and [saved.what for saved in behaviour.saves] == [0] and behaviour.results[0].keeps_rank)
