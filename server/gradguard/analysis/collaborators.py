"""Guesses the class of an argument from the methods that are called on it."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, cast

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Location, module_at
from gradguard.interpreter.objects import Class
from gradguard.libraries.pytorch.modules import MODULE
from gradguard.libraries.pytorch.tensors import is_tensor_method
from gradguard.project.uses import uses_of

if TYPE_CHECKING:
    from gradguard.project.reader import Reader

_ANY_OBJECT = frozenset(
    {*dir(list), *dir(dict), *dir(str), *MODULE.members, "forward", "step", "reset", "info", "write"}
)


def class_of(m: Machine, user: ast.stmt | ast.expr, name: str) -> Class | None:
    """The only class in this folder that has every method which `user` calls on `name` or `self.name`."""
    if f"{name}." not in m.home.outline.text_of(user):
        return None
    called = uses_of(m.home.outline, user).methods.get(name, set())
    telling = sorted(method for method in called - _ANY_OBJECT if not is_tensor_method(method))
    found = [
        (survey.outline.source.path, unit.name)
        for survey in (cast("Reader", m.loader).neighbours_defining(telling[0]) if telling else ())
        for unit in survey.units.values()
        if unit.methods.keys() >= set(telling) and unit.node is not user
    ]
    if len(found) != 1:
        return None
    cls = module_at(m, Location(found[0][0], None)).attribute(m, found[0][1])
    return cls if isinstance(cls, Class) else None
