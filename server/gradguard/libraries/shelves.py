"""Modules that are modelled, and the ways a model registers what they hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

from gradguard.interpreter.conditions import FALSE, TRUE, Cond, VariableKind
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Method, Native, NativeCode, Value

V = TypeVar("V", bound=Value)
Registrar = Callable[[NativeCode], NativeCode]


class Foreign(Unknown):
    """From a library that neither tracks gradients nor changes what it is handed: an array, a path, a logger."""

    __slots__ = ()

    def equals(self, m: Machine, value: Hashable, kind: VariableKind = "branch", among: int | None = None) -> Cond:
        return self.fact(m, None) if value is None else super().equals(m, value, kind, among)

    def truth(self, m: Machine) -> Cond:
        return m.logic.without(super().truth(m), self.equals(m, None))


def foreign(label: str = "") -> Foreign:
    value = Foreign("a value from a library that has no gradients", None, plain=True)
    value.label = label
    return value


class Shelf(Value):
    """A modelled module. All runs share it, so it holds nothing that a run could change."""

    type_name = "module"

    def __init__(self, name: str, fallback: Callable[[Machine, str], Value | None] | None = None) -> None:
        self.name, self.fallback = name, fallback
        self.members: dict[str, Value] = {}

    def find(self, m: Machine, name: str) -> Value | None:
        return self.members.get(name) or (self.fallback(m, name) if self.fallback else None)

    def attribute(self, m: Machine, name: str) -> Value:
        if known := self.find(m, name):
            return known
        if not self.name.startswith("torch"):
            return foreign(name)
        unknown = m.unknown(f"`{self.name}.{name}`, which is not modelled")
        unknown.label = name
        return unknown

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if self.find(m, name) else FALSE

    def add(self, value: V, *names: str) -> V:
        self.members.update(dict.fromkeys(names, value))
        return value

    def child(self, name: str, fallback: Callable[[Machine, str], Value | None] | None = None) -> Shelf:
        return self.add(Shelf(f"{self.name}.{name}", fallback), name)

    def function(self, *names: str) -> Registrar:
        def register(code: NativeCode) -> NativeCode:
            self.add(Native(code), *names)
            return code

        return register


def method(cls: Class, *names: str) -> Registrar:
    def register(code: NativeCode) -> NativeCode:
        cls.members.update(dict.fromkeys(names, Method(code)))
        return code

    return register


def do_nothing(m: Machine, args: Args) -> Value:
    return NONE


def first_argument(m: Machine, args: Args) -> Value:
    return args.positional[0] if args.positional else next(iter(args.keywords.values()), NONE)


def plain_result(m: Machine, args: Args) -> Value:
    return m.plain()


def as_decorator(m: Machine, args: Args) -> Value:
    """Leaves a function as it is, written `@name` or `@name(...)`."""
    target = args.get(0)
    return target if target and target.type_name in ("function", "type", "object") else Native(first_argument)
