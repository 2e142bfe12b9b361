"""Reading and binding names, and assignment targets."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.functions import settled
from gradguard.interpreter.modules import named_unknown
from gradguard.interpreter.sequences import Sequence, entries_of, sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value, is_none
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Frame
    from gradguard.interpreter.machine import Machine


def read_name(m: Machine, name: str) -> Value:
    frame = m.frame
    while frame.parent is not None:
        value = frame.names.get(name)
        if value is not None:
            return value.now(m)
        frame = frame.parent
    value = frame.module.find(m, name) or m.libraries.builtin(m, name)
    if value is None:
        value = frame.names[name] = named_unknown(m, "a name that is not defined", name)
    return value


def frame_of(m: Machine, name: str) -> Frame:
    frame = m.frame
    return frame.declared.get(name, frame) if frame.declared else frame


def bind_name(m: Machine, name: str, value: Value) -> None:
    frame = frame_of(m, name)
    frame.names[name] = m.stored(value, frame.names.get(name), frame.live)


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    statement = m.node
    if isinstance(target, ast.Name):
        _label(value, target.id)
        m.note_binding(target, value)
        bind_name(m, target.id, value)
    elif isinstance(target, ast.Attribute):
        owner = m.evaluate(target.value)
        m.node = statement
        _label(value, target.attr)
        m.note_binding(target, value)
        owner.set_attribute(m, target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, index = m.evaluate(target.value), m.evaluate(target.slice)
        m.node = statement
        m.note_binding(target, value)
        m.assigning = target
        owner.set_item(m, index, value)
        m.assigning = None
    elif isinstance(target, (ast.Tuple, ast.List)):
        star = next((n for n, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None)
        for element, item in zip(target.elts, unpack(m, value, len(target.elts), star), strict=True):
            m.node = statement
            assign(m, element.value if isinstance(element, ast.Starred) else element, item)


def unpack(m: Machine, value: Value, count: int, star: int | None = None) -> list[Value]:
    if isinstance(value, Sequence) and value.runs is None and len(value.items) == count and star is None:
        return value.items
    if isinstance(value, Choice):
        live = [(c, v.now(m)) for c, v in value.options if m.logic.meets(c, m.path) and not is_none(v)]
        # An option of another length would raise.
        fitting = [o for o in live if not isinstance(o[1], Sequence) or o[1].runs or len(o[1].items) == count]
        rows = [(cond, unpack(m, option, count, star)) for cond, option in (fitting if star is None else live) or live]
        return [choose(m, [(cond, row[n]) for cond, row in rows]) for n in range(count)]
    if star is None:
        value.unpacked(count)
    expected, m.expected_length = m.expected_length, count if star is None else None
    series = settled(m, value.series(m))
    m.expected_length = expected
    if series.present:
        listed = sequence(m, entries_of(m, series))
        return [listed.item(m, Const(n if star is None or n < star else n - count)) for n in range(count)]
    if series.length < count - (star is not None):
        return [m.unknown("too few values to unpack") for _ in range(count)]
    if star is None:
        return [series.at(n if n < count - 1 else series.length - 1) for n in range(count)]
    after = series.length - (count - 1 - star)
    middle = Sequence(m, [series.at(n) for n in range(star, min(after, star + LIMITS.repeats))])
    middle.exact = not series.assumed
    return [*map(series.at, range(star)), middle, *map(series.at, range(after, series.length))]


def _label(value: Value, name: str) -> None:
    if isinstance(value, Unknown) and not value.label:
        value.label = name
