"""Values that the interpreter could not follow. They answer the same question the same way each time."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

from gradguard.interpreter.conditions import FALSE, TRUE, Cond, VariableKind
from gradguard.interpreter.values import LONG, Args, Const, Series, Slice, Value, integer

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Site
    from gradguard.interpreter.machine import Machine
    from gradguard.interpreter.objects import Class


class Unknown(Value):
    __slots__ = ("became", "facts", "is_text", "label", "notes", "owner", "plain", "reason", "site", "sources")
    type_name = "unknown"

    def __init__(self, reason: str, site: Site | None, sources: tuple[Value, ...] = (), plain: bool = False) -> None:
        self.reason, self.site = reason, site
        self.sources = sources  # the values that it was computed from
        self.plain = plain  # a number, a string or the like: nothing that a library would follow
        self.is_text = False  # a string, whichever it is
        self.label = ""  # the name that it was first known by
        self.owner: Value | None = None  # what it is an attribute or an item of
        self.became: Value | None = None  # what its use showed it to be
        self.notes: dict[Hashable, Value] = {}
        self.facts: dict[Hashable, Cond] = {}

    def now(self, m: Machine) -> Value:
        return self.became.now(m) if self.became else self

    def part(self, key: Hashable, label: str = "") -> Value:
        part = self.notes.get(key)
        if part is None:
            part = self.notes[key] = self.new_part(label)
        return part

    def new_part(self, label: str = "") -> Unknown:
        part = type(self)(self.reason, self.site, self.sources, self.plain)
        part.owner, part.label = self, label or self.label
        return part

    def derived(self, m: Machine, key: Hashable) -> Value:
        """A plain value computed from this one."""
        if key not in self.notes:
            self.notes[key] = m.plain()
        return self.notes[key].now(m)

    def fact(self, m: Machine, key: Hashable, kind: VariableKind = "branch") -> Cond:
        if key not in self.facts:
            self.facts[key] = m.undecided(kind, "" if kind == "branch" else str(key))
        return self.facts[key]

    def equals(self, m: Machine, value: Hashable, kind: VariableKind = "branch", among: int | None = None) -> Cond:
        """It equals at most one constant; with `among`, exactly one of that many."""
        if value is None and (self.plain or self.sources):
            return FALSE
        key = ("==", value)
        if key not in self.facts:
            taken, count = self.facts.get("taken", FALSE), self.facts.get("count", 0)
            own = TRUE if count + 1 == among else m.undecided(kind, f"the key is {value!r}" if kind != "branch" else "")
            self.facts[key] = m.logic.without(own, taken)
            self.facts["taken"], self.facts["count"] = m.logic.either(taken, own), count + 1
        return self.facts[key]

    def attribute(self, m: Machine, name: str) -> Value:
        if self.became:
            return self.became.attribute(m, name)
        return self.notes.get(name) or m.libraries.attribute(m, self, name) or self.part(name, name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return self.fact(m, ("hasattr", name))

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        if not self.plain and (tensor := m.libraries.recognise(m, self, name)):
            tensor.set_attribute(m, name, value)
        else:
            self._keep(m, value)
            self.notes[name] = m.stored(value, self.part(name, name), TRUE)

    def _keep(self, m: Machine, value: Value) -> None:
        if not self.plain and not isinstance(value, Const):
            m.gap(
                "escape",
                f"it is stored in {f'`{self.label}`' if self.label else 'an object'}, which is not known",
                [value],
            )

    def call(self, m: Machine, args: Args) -> Value:
        return m.libraries.unknown_call(m, self, args)

    def item(self, m: Machine, index: Value) -> Value:
        if known := m.libraries.recognise(m, self, index):
            return known.item(m, index)
        if isinstance(index, Slice):
            return self.new_part()
        label = index.value if isinstance(index, Const) and isinstance(index.value, str) else ""
        return self.part(("item", index.key()), label).now(m)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if known := m.libraries.recognise(m, self, index, value):
            known.set_item(m, index, value)
        elif not self.plain:
            self._keep(m, value)
            key = ("item", index.key())
            self.notes[key] = m.stored(value, self.part(key), TRUE)

    def truth(self, m: Machine) -> Cond:
        return m.logic.negate(m.logic.either(self.equals(m, None), self.equals(m, 0)))

    def length(self, m: Machine) -> Value:
        return self.derived(m, "__len__")

    def contains(self, m: Machine, item: Value) -> Cond:
        return self.fact(m, ("in", item.key()))

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        known = m.libraries.instance_of(m, self, cls)
        return self.fact(m, ("isinstance", cls)) if known is None else known

    def series(self, m: Machine) -> Series:
        if m.expected_length:
            return Series(m.expected_length, lambda index: self.item(m, Const(index)), assumed=True)
        # Fresh items each time round: a loader yields new batches in each epoch.
        return Series(count(m, self.length(m)), lambda _: self.new_part(), assumed=True)

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        body(self.new_part())

    def parts(self) -> Iterable[Value]:
        return (self.became,) if self.became else self.sources

    def stand_in(self, m: Machine) -> Value:
        return m.unknown(self.reason, plain=self.plain)


class Sample(Const):
    """A whole number from a loop whose middle passes were skipped.

    It orders and indexes like its value, but its remainders are undecided, so that
    `step % 100 == 0` comes out both ways. Samples that share `phase` have related remainders.
    """

    __slots__ = ("assumed", "phase")

    def __init__(self, value: int, phase: Unknown, assumed: bool) -> None:
        self.value, self.phase = value, phase
        self.assumed = assumed  # it rests on an assumed length


class Offset(Unknown):
    """An unknown number plus a constant."""

    __slots__ = ("root", "shift")
    root: Unknown
    shift: int

    def now(self, m: Machine) -> Value:
        root = self.root.became
        return Sample(root.value + self.shift, root.phase, True) if isinstance(root, Sample) else super().now(m)

    def new_part(self, label: str = "") -> Unknown:
        return Unknown(self.reason, self.site, plain=True)

    def equals(self, m: Machine, value: Hashable, kind: VariableKind = "branch", among: int | None = None) -> Cond:
        return self.root.equals(m, value - self.shift, kind) if isinstance(value, int) else FALSE


class Remainder(Offset):
    """`(root + shift) % modulus`."""

    __slots__ = ("modulus",)
    modulus: int | None

    def equals(self, m: Machine, value: Hashable, kind: VariableKind = "branch", among: int | None = None) -> Cond:
        if not isinstance(value, int):
            return FALSE
        residue = (value - self.shift) % self.modulus if self.modulus else value - self.shift
        return self.root.equals(m, residue, kind, self.modulus)


def shifted(m: Machine, number: Unknown, shift: int) -> Value:
    if type(number) is Offset:
        return shifted(m, number.root, number.shift + shift)
    if not shift:
        return number
    if ("+", shift) not in number.notes:
        offset = Offset(number.reason, number.site, plain=True)
        offset.root, offset.shift = number, shift
        number.notes["+", shift] = offset
    return number.notes["+", shift].now(m)


def remainder(m: Machine, phase: Unknown, shift: int, modulus: Value) -> Value:
    if integer(modulus) == 1:
        return Const(0)
    result = Remainder(phase.reason, None, plain=True)
    root = phase.part(("%", modulus.key()))
    assert isinstance(root, Unknown)
    result.root, result.shift, result.modulus = root, shift, integer(modulus)
    return result


def count(m: Machine, number: Value) -> int:
    """A number of passes or items. An unknown one is fixed from here on, so that `i == n - 1` is decided."""
    number = number.now(m)
    if type(number) is Offset and not number.root.became:
        count(m, number.root)
        number = number.now(m)
    if (known := integer(number)) is not None:
        return known
    if isinstance(number, Unknown) and not number.sources:
        number.became = Sample(LONG, m.plain(), assumed=True)
    return LONG


def text(value: Value) -> Value:
    """The same value, known to be a string."""
    if isinstance(value, Unknown):
        value.is_text = True
    return value


def label_of(node: ast.AST) -> str:
    """The last name in an expression."""
    while isinstance(node, (ast.Call, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
