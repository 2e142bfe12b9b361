"""A value that depends on undecided tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.values import MISSING, NO, NONE, YES, Args, Const, Series, Value, is_none
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine
    from gradguard.interpreter.objects import Class

Options = list[tuple[Cond, Value]]


class Choice(Value):
    """Its options exclude each other, and none of them is a choice."""

    __slots__ = ("_seen", "_seen_on", "options")

    def __init__(self, options: Options) -> None:
        self.options = options
        self._seen_on = TRUE
        self._seen: Value | None = None

    def now(self, m: Machine) -> Value:
        path = m.path
        if path != self._seen_on:
            meets = m.logic.meets
            live = [option for option in self.options if meets(option[0], path)]
            self._seen_on = path
            if len(live) == len(self.options) or not live:
                self._seen = None
            else:
                self._seen = live[0][1] if len(live) == 1 else Choice(live)
        seen = self._seen
        return self if seen is None else seen if isinstance(seen, Choice) else seen.now(m)

    def each(self, m: Machine, action: Callable[[Value], Value | None], skip_none: bool = True) -> Value:
        """Act on each option, on its own paths. Using None would raise, so those paths are left out."""
        entry, throws, logic = m.path, m.throws, m.logic
        results: Options = []
        left = FALSE
        for cond, value in self.options:
            if value is MISSING or (skip_none and is_none(value)):
                continue
            m.switch(path := logic.both(entry, cond))
            if path:
                self._seen_on, self._seen = path, value  # a folded path may no longer show which it is
                results.append((cond, action(value.now(m)) or NONE))
                if m.throws != throws:
                    left = logic.either(left, logic.without(path, m.path))
        m.switch(logic.without(entry, left))
        return choose(m, results)

    def holds(self, m: Machine, test: Callable[[Value], Cond]) -> Cond:
        result, logic = FALSE, m.logic
        for cond, value in self.options:
            if value is not MISSING and logic.meets(cond, m.path):
                result = logic.either(result, logic.both(cond, test(value.now(m))))
        return result

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.attribute(m, self, name) or self.each(m, lambda value: value.attribute(m, name))

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return self.holds(m, lambda value: value.has_attribute(m, name))

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        self.each(m, lambda option: option.set_attribute(m, name, value))

    def call(self, m: Machine, args: Args) -> Value:
        return m.libraries.joint_call(m, self, args) or self.each(m, lambda value: value.call(m, args))

    def item(self, m: Machine, index: Value) -> Value:
        return self.each(m, lambda value: value.item(m, index.now(m)))

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        self.each(m, lambda option: option.set_item(m, index.now(m), value))

    def delete_item(self, m: Machine, index: Value) -> None:
        self.each(m, lambda value: value.delete_item(m, index))

    def truth(self, m: Machine) -> Cond:
        return self.holds(m, lambda value: value.truth(m))

    def length(self, m: Machine) -> Value:
        return self.each(m, lambda value: value.length(m))

    def contains(self, m: Machine, item: Value) -> Cond:
        return self.holds(m, lambda value: value.contains(m, item))

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return self.holds(m, lambda value: value.instance_of(m, cls))

    def series(self, m: Machine) -> Series:
        """The options' items side by side, each present on its own paths."""
        logic = m.logic
        live = [(c, v.now(m).series(m)) for c, v in self.options if not is_none(v) and logic.meets(c, m.path)]
        if len(live) == 1:
            return live[0][1]
        known = [(cond, series) for cond, series in live if not series.assumed]
        live = known or live
        has_runs = any(series.marks and len(series.marks) < series.length for _, series in live)
        if has_runs and any(series.marks != live[0][1].marks for _, series in live):
            return _in_turn(m, live)
        marks = {index for _, s in live for index in s.marks or ([0, s.length - 1] if s.length else [])}
        marks.update(index for _, s in live if s.length <= m.short_loop for index in range(s.length))

        def present(index: int) -> Cond:
            result = FALSE
            for cond, series in live:
                if index < series.length:
                    result = logic.either(result, logic.both(cond, series.present(index) if series.present else TRUE))
            return result

        def at(index: int) -> Value:
            return choose(m, [(cond, series.at(index)) for cond, series in live if index < series.length])

        length = max((series.length for _, series in live), default=0)
        even = all(series.length == length and not series.present for _, series in live)
        return Series(length, at, sorted(marks), None if even else present, assumed=not known)

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        self.each(m, lambda value: value.within(m, body))

    def parts(self) -> Iterable[Value]:
        return [value for _, value in self.options]

    def stand_in(self, m: Machine) -> Value:
        return choose(m, [(cond, value.stand_in(m)) for cond, value in self.options])


def _in_turn(m: Machine, options: list[tuple[Cond, Series]]) -> Series:
    """Lists whose skipped stretches do not line up are gone through one after the other."""
    items = [
        (cond, series, index) for cond, series in options for index in series.marks or range(min(series.length, 2))
    ]

    def present(position: int) -> Cond:
        cond, series, index = items[position]
        return m.logic.both(cond, series.present(index) if series.present else TRUE)

    return Series(len(items), lambda at: items[at][1].at(items[at][2]), list(range(len(items))), present)


def choose(m: Machine, options: Options) -> Value:
    """The value that is each option where its condition holds."""
    if len(options) == 1:
        return options[0][1]
    logic = m.logic
    merged: dict[object, tuple[Cond, Value]] = {}
    for outer, held in options:
        for inner, value in held.options if isinstance(held, Choice) else ((TRUE, held),):
            if cond := logic.both(outer, inner):
                key = (type(value.value), value.value) if isinstance(value, Const) else value
                merged[key] = (logic.either(merged[key][0], cond), merged[key][1]) if key in merged else (cond, value)
    kept = list(merged.values())
    if len(kept) > LIMITS.options:
        kept, rest = kept[: LIMITS.options // 2], kept[LIMITS.options // 2 :]
        cond = FALSE
        for option in rest:
            cond = logic.either(cond, option[0])
        kept.append((cond, _any_of(m, rest)))
    if not kept:
        return m.unknown("a value that no path gives")
    if len(kept) > 1 and any(logic.is_large(cond) for cond, _ in kept) and all(_is_plain(value) for _, value in kept):
        absent = next((cond for cond, value in kept if is_none(value)), FALSE)
        return Choice([(logic.atom(absent), NONE), (logic.atom(absent) ^ 1, m.plain())]) if absent > TRUE else m.plain()
    return kept[0][1] if len(kept) == 1 else Choice(kept)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Const) or getattr(value, "plain", False)


def _any_of(m: Machine, options: Options) -> Value:
    if all(_is_plain(value) for _, value in options):
        return m.plain()
    m.gap("limit", "a variable has too many possible values", [value for _, value in options])
    return m.unknown("too many possible values", sources=(Choice(options),))


def options_of(value: Value) -> Options:
    return value.options if isinstance(value, Choice) else [(TRUE, value)]


def either_value(m: Machine, test: Cond, then: Value, otherwise: Value) -> Value:
    if test <= TRUE:
        return then if test else otherwise
    return choose(m, [(test, then), (m.logic.negate(test), otherwise)])


def boolean(m: Machine, test: Cond) -> Value:
    return (YES if test else NO) if test <= TRUE else Choice([(test, YES), (m.logic.negate(test), NO)])


def present_part(m: Machine, value: Value) -> tuple[Cond, Value]:
    """Where an attribute or a key is set, and what it is there."""
    value = value.now(m)
    if value is MISSING:
        return FALSE, value
    if isinstance(value, Choice):
        for cond, option in value.options:
            if option is MISSING:
                return m.logic.negate(cond), choose(m, [o for o in value.options if o[1] is not MISSING]).now(m)
    return TRUE, value
