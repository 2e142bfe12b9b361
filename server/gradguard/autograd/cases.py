"""A tensor's dtype or device, which may depend on undecided tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from gradguard.interpreter.conditions import FALSE, TRUE, Cond, Logic

# Names under conditions that exclude each other. None: the code does not show it.
Cases = tuple[tuple[Cond, str | None], ...]


@cache
def always(name: str | None) -> Cases:
    return ((TRUE, name),)


UNSEEN = always(None)


def only(cases: Cases) -> str | None:
    """The name, if it is known and the same on every path."""
    return cases[0][1] if len(cases) == 1 else None


def gathered(logic: Logic, cases: Iterable[tuple[Cond, str | None]]) -> Cases:
    merged: dict[str | None, Cond] = {}
    for cond, name in cases:
        if cond:
            merged[name] = logic.either(merged.get(name, FALSE), cond)
    if len(merged) == 1:
        return always(next(iter(merged)))
    if not merged:
        return UNSEEN
    return tuple((cond, name) for name, cond in merged.items())


def selected(logic: Logic, test: Cond, then: Cases, otherwise: Cases) -> Cases:
    if test <= TRUE or then is otherwise:
        return then if test else otherwise
    return among(logic, [(test, then), (logic.negate(test), otherwise)])


def among(logic: Logic, options: list[tuple[Cond, Cases]]) -> Cases:
    """Each option's cases, where that option holds."""
    if all(cases is options[0][1] for _, cases in options):
        return options[0][1] if options else UNSEEN
    return gathered(logic, ((logic.both(outer, cond), name) for outer, cases in options for cond, name in cases))


def combined(logic: Logic, a: Cases, b: Cases, join: Callable[[str | None, str | None], str | None]) -> Cases:
    """`join` gives a name back when it is handed it twice."""
    if a is b:
        return a
    return gathered(logic, ((logic.both(first, second), join(x, y)) for first, x in a for second, y in b))


def where(logic: Logic, cases: Cases, test: Callable[[str | None], Cond]) -> Cond:
    result = FALSE
    for cond, name in cases:
        result = logic.either(result, logic.both(cond, test(name)))
    return result
