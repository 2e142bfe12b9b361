"""Between the interpreter's values and plain Python data, so that pure library functions can be folded."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from gradguard.interpreter.choices import Choice
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import MISSING, Args, Const, Native, NativeCode, Option, Value
from gradguard.libraries.shelves import foreign
from gradguard.limits import LIMITS


class NotConstant(Exception):
    """Some part of a value is not known."""


def to_value(m: Machine, data: object, option: str | None = None) -> Value:
    """With `option`, which may be empty, each scalar is an option that is named by its dotted path."""
    if isinstance(data, Value):
        return data
    if isinstance(data, (dict, list, tuple, set)) and len(data) > LIMITS.items:
        return foreign()
    if isinstance(data, dict):
        made = Mapping(m)
        made.is_shared = False
        for key, held in data.items():
            name = None if option is None else f"{option}.{key}".removeprefix(".")
            made.slots[key] = to_value(m, key), to_value(m, held, name)
        return made
    if isinstance(data, (list, tuple, set)):
        kind = "list" if isinstance(data, list) else "tuple" if isinstance(data, tuple) else "set"
        items = sorted(data, key=repr) if isinstance(data, set) else data
        return Sequence(m, [to_value(m, item, option) for item in items], kind)
    if data is None or isinstance(data, (int, float, str, PurePath)):
        return Option(data, option) if option else Const(data)
    return foreign()


def to_data(m: Machine, value: Value) -> Any:
    """Raises NotConstant."""
    seen = 0

    def convert(value: Value, depth: int) -> Any:
        nonlocal seen
        seen += 1
        value = value.now(m)
        if isinstance(value, Instance) and value.payload:
            value = value.payload
        if isinstance(value, Const):
            return value.value
        if seen > LIMITS.items or depth > LIMITS.call_depth:  # a list may hold itself
            raise NotConstant
        if isinstance(value, Sequence) and value.exact:
            entries = list(value.entries(m))
            if all(entry[1:] == (1, 1) for entry in entries):
                items = [convert(item, depth + 1) for item, _, _ in entries]
                return tuple(items) if value.type_name == "tuple" else items
        elif isinstance(value, Mapping) and value.rest is None:
            return {k: convert(v, depth + 1) for k, (_, v) in value.slots.items() if v.now(m) is not MISSING}
        raise NotConstant

    return convert(value, 0)


def text_of(value: Value | None) -> str | None:
    """Of a string or a path."""
    return str(value.value) if isinstance(value, Const) and isinstance(value.value, (str, PurePath)) else None


def for_each_choice(code: NativeCode) -> NativeCode:
    """Runs the code once for each option of an argument that depends on a test."""

    def run(m: Machine, args: Args) -> Value:
        choices = [value for value in args.positional if isinstance(value, Choice)]
        if len(choices) != 1:
            return code(m, args)

        def with_option(option: Value) -> Value:
            return code(m, Args([option if value is choices[0] else value for value in args.positional], args.keywords))

        return choices[0].each(m, with_option, skip_none=False)

    return run


def fold(m: Machine, function: Callable[..., object], args: Args) -> Value | None:
    """The result of a function without side effects. None if an argument is not known, or it raises."""
    try:
        positional = [to_data(m, value) for value in args.positional]
        named = {name: to_data(m, value) for name, value in args.keywords.items()}
        result = function(*positional, **named) if args.spread is None else MISSING
    except (NotConstant, TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        return None
    if result is MISSING or (isinstance(result, (str, PurePath)) and len(str(result)) > LIMITS.text):
        return None
    # `args.model.lower()` still depends on the option.
    options = {value.name for value in args.positional if isinstance(value, Option)}
    return to_value(m, result, options.pop() if len(options) == 1 else None)


def folded(function: Callable[..., object]) -> Native:
    return Native(for_each_choice(lambda m, args: fold(m, function, args) or foreign()))
