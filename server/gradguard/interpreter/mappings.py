"""Dictionaries."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import Choice, choose, either_value, present_part
from gradguard.interpreter.conditions import FALSE, TRUE, Cond, VariableKind
from gradguard.interpreter.sequences import Sequence, entries_of, sequence
from gradguard.interpreter.unknowns import Sample, Unknown
from gradguard.interpreter.values import MISSING, Args, Const, Series, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine


class Mapping(Value):
    __slots__ = ("born", "factory", "is_shared", "rest", "slots")
    type_name = "dict"

    def __init__(self, m: Machine, named: dict[str, Value] | None = None) -> None:
        self.slots: dict[Hashable, tuple[Value, Value]] = {k: (Const(k), v) for k, v in (named or {}).items()}
        self.born = m.path
        self.is_shared = m.isolation > 0 or m.frame.depth == 0  # made on import, so other modules may fill it
        self.rest: Value | None = None  # answers for the keys that are not known
        self.factory: Value | None = None

    def entries(self, m: Machine) -> list[tuple[Value, Value, Cond]]:
        found = [(key, *present_part(m, value)) for key, value in self.slots.values()]
        return [(key, value, cond) for key, cond, value in found if cond]

    def lookup(self, m: Machine, key: Value) -> tuple[Cond, Value]:
        """Where the key is present, and its value there."""
        if isinstance(key, Choice):
            return self.contains(m, key), key.each(m, lambda option: self.lookup(m, option)[1], skip_none=False)
        if slot := self.slots.get(key.key()):
            return present_part(m, slot[1])
        if self.is_shared and isinstance(key, Const) and isinstance(key.value, str) and m.register(key.value):
            return self.lookup(m, key)
        if isinstance(key, Unknown) and self.slots and not key.sources:
            return key.fact(m, ("in", self)), self._any(m, key)
        if self.rest:
            return self.rest.contains(m, key), self.rest.item(m, key)
        return FALSE, MISSING

    def get(self, m: Machine, key: Value, default: Value) -> Value:
        cond, value = self.lookup(m, key)
        return either_value(m, cond, value, default).now(m)

    def merge(self, m: Machine, other: Value) -> None:
        other = other.as_mapping(m) or other
        if isinstance(other, Choice):
            other.each(m, lambda option: self.merge(m, option))
        elif isinstance(other, Mapping):
            self.rest = self.rest or other.rest
            for key, value, cond in other.entries(m):
                old = self.slots.get(key.key(), (key, MISSING))[1]
                self.set_item(m, key, either_value(m, cond, value, old))
        elif isinstance(other, Unknown):
            self.rest = other
        else:
            for pair, cond, _ in entries_of(m, other.series(m)):
                self.set_item(m, pair.item(m, Const(0)), either_value(m, cond, pair.item(m, Const(1)), MISSING))

    def copy(self, m: Machine) -> Mapping:
        made = Mapping(m)
        made.slots, made.rest, made.factory = dict(self.slots), self.rest, self.factory
        return made

    def keys(self, m: Machine) -> Sequence:
        return self.listed(m, [(key, cond) for key, _, cond in self.entries(m)])

    def listed(self, m: Machine, items: list[tuple[Value, Cond]]) -> Sequence:
        made = sequence(m, [(item, cond, 1) for item, cond in items])
        made.exact = self.rest is None
        return made

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.builtin_attribute(m, self, name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return int(hasattr({}, name))

    def item(self, m: Machine, index: Value) -> Value:
        cond, value = self.lookup(m, index)
        if self.factory and index.key() not in self.slots:
            value = self.factory.call(m, Args([]))
            self.slots[index.key()] = (index, value)
        elif not cond or value is MISSING:
            return m.fail("KeyError", "a key that is not in the dictionary")
        return present_part(m, value)[1]

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if isinstance(index, Choice):
            index.each(m, lambda key: self.set_item(m, key, value), skip_none=False)
            return
        if isinstance(index, (Unknown, Sample)) and self.rest is None:
            self.rest = m.unknown("a dictionary with unknown keys")
        key = index.key()
        self.slots[key] = (index, m.stored(value, self.slots.get(key, (index, MISSING))[1], self.born))

    def delete_item(self, m: Machine, index: Value) -> None:
        if index.key() in self.slots:
            self.set_item(m, index, MISSING)

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        if operator != "or":
            return None
        made = Mapping(m)
        for side in (other, self) if reflected else (self, other):
            made.merge(m, side)
        return made

    def update(self, m: Machine, operator: str, other: Value) -> Value | None:
        self.merge(m, other)
        return self

    def truth(self, m: Machine) -> Cond:
        return m.logic.either(self.keys(m).truth(m), self.rest.truth(m) if self.rest else FALSE)

    def length(self, m: Machine) -> Value:
        return self.keys(m).length(m)

    def contains(self, m: Machine, item: Value) -> Cond:
        if isinstance(item, Choice):
            return item.holds(m, lambda key: self.contains(m, key))
        if isinstance(item, Unknown) and self.slots and item not in self.slots:
            return item.fact(m, ("in", self))
        return self.lookup(m, item)[0]

    def series(self, m: Machine) -> Series:
        return self.keys(m).series(m)

    def parts(self) -> Iterable[Value]:
        return [value for _, value in self.slots.values()]

    def stand_in(self, m: Machine) -> Value:
        made = self.copy(m)
        made.slots = {name: (key, value.stand_in(m)) for name, (key, value) in self.slots.items()}
        return made

    def _any(self, m: Machine, key: Unknown) -> Value:
        """A table read with an unknown key gives any of its values."""
        named = [(name, value) for name, (held, value) in self.slots.items() if isinstance(held, Const)]
        may_lack_some = self.is_shared and m.deferred and any(value.type_name == "type" for _, value in named)
        if not named or len(named) > LIMITS.options or self.rest or may_lack_some:
            return key.part(("of", self)).now(m) if not key.plain else m.unknown("a table read with an unknown key")
        # Each class of a script's registry is there for some launch to choose.
        is_choice = not m.home.lazy and all(value.now(m).type_name == "type" for _, value in named)
        kind: VariableKind = "likely" if is_choice else "may"
        options = [(key.equals(m, name, kind, len(named)), value.now(m)) for name, value in named]
        return choose(m, [option for option in options if option[1] is not MISSING] or [(TRUE, m.plain())]).now(m)
