"""The `match` statement."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.expressions import note_pick, test
from gradguard.interpreter.objects import Class
from gradguard.interpreter.operators import holds, identical
from gradguard.interpreter.scopes import bind_name, unpack
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine


def execute_match(m: Machine, node: ast.Match) -> None:
    subject, logic = m.evaluate(node.subject), m.logic
    waiting, finished = m.path, FALSE
    note_pick(m, subject, *node.cases)
    for case in node.cases:
        m.switch(waiting)
        m.narrow(_matches(m, case.pattern, subject.now(m)))
        if case.guard and m.path:
            m.narrow(test(m, case.guard))
        waiting = logic.without(waiting, m.path)
        m.block(case.body)
        finished = logic.either(finished, m.path)
        if not waiting:
            break
    m.switch(logic.either(finished, waiting))


def _matches(m: Machine, pattern: ast.pattern, value: Value) -> Cond:
    logic = m.logic
    if isinstance(pattern, ast.MatchValue):
        return holds(m, "eq", value, m.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return identical(m, value, Const(pattern.value))
    if isinstance(pattern, (ast.MatchAs, ast.MatchStar)):
        if pattern.name:
            bind_name(m, pattern.name, value)
        inner = pattern.pattern if isinstance(pattern, ast.MatchAs) else None
        return _matches(m, inner, value) if inner else TRUE
    if isinstance(pattern, ast.MatchOr):
        result = FALSE
        for option in pattern.patterns:
            result = logic.either(result, _matches(m, option, value))
        return result
    result, parts = _take_apart(m, pattern, value)
    for inner, part in parts if result else ():
        result = logic.both(result, _matches(m, inner, part))
    return result


def _take_apart(m: Machine, pattern: ast.pattern, value: Value) -> tuple[Cond, list[tuple[ast.pattern, Value]]]:
    if isinstance(pattern, ast.MatchSequence):
        star = next((n for n, inner in enumerate(pattern.patterns) if isinstance(inner, ast.MatchStar)), None)
        size = len(pattern.patterns)
        if isinstance(value, Sequence):
            fits = holds(m, "eq" if star is None else "ge", value.length(m), Const(size - (star is not None)))
        else:
            fits = m.undecided() if isinstance(value, Unknown) or value.type_name == "object" else FALSE
        return fits, list(zip(pattern.patterns, unpack(m, value, size, star), strict=True)) if fits and size else []
    if isinstance(pattern, ast.MatchMapping):
        keys, fits = [m.evaluate(key) for key in pattern.keys], TRUE
        for key in keys:
            fits = m.logic.both(fits, value.contains(m, key))
        return fits, [(inner, value.item(m, key)) for inner, key in zip(pattern.patterns, keys, strict=True) if fits]
    assert isinstance(pattern, ast.MatchClass)
    cls = m.evaluate(pattern.cls)
    fits = value.instance_of(m, cls) if isinstance(cls, Class) else m.undecided()
    if not fits:
        return FALSE, []
    fields = cls.lookup(m, "__match_args__") if isinstance(cls, Class) else None
    names = [field.value for field in (fields.parts() if fields else ()) if isinstance(field, Const)]
    named = [*zip(pattern.patterns, names, strict=False), *zip(pattern.kwd_patterns, pattern.kwd_attrs, strict=True)]
    whole = [(inner, value) for inner in pattern.patterns if not names]  # as in `int(n)`
    return fits, whole + [(inner, value.attribute(m, name)) for inner, name in named]
