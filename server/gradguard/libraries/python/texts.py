"""The methods of strings."""

from __future__ import annotations

import string
from pathlib import PurePath

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Args, Bound, Const, Native, Value
from gradguard.libraries.python.blanks import fold_around_blank
from gradguard.libraries.python.constants import for_each_choice
from gradguard.libraries.python.paths import path_attribute
from gradguard.limits import LIMITS

# The others take a width, which could ask for any amount of memory, or give bytes.
_FOLDED = frozenset(name for name in dir(str) if name[0] != "_") - {
    "center", "ljust", "rjust", "zfill", "expandtabs", "encode", "translate", "maketrans", "format_map",
}  # fmt: skip


def _format(template: str, /, *values: object, **named: object) -> str:
    for _, field, spec, _ in string.Formatter().parse(template):
        # A field can read attributes, and a width of three digits is for no name.
        if "." in (field or "") or "{" in (spec or "") or sum(map(str.isdigit, spec or "")) > 2:
            raise ValueError(template)
    return template.format(*values, **named)


def text_attribute(m: Machine, text: Const, name: str) -> Value:
    if isinstance(text.value, PurePath):
        return path_attribute(m, text, name)
    if name == "value" and text.value is not None:
        return text  # a member of an enum that is also a string or a number
    if not hasattr(text.value, name):
        return m.unknown("an attribute that a constant does not have")
    if not isinstance(text.value, str) or name not in _FOLDED or len(text.value) > LIMITS.text:
        return m.plain()

    def run(m: Machine, args: Args) -> Value:
        return fold_around_blank(m, _format if name == "format" else getattr(str, name), args) or m.plain()

    return Bound(Native(for_each_choice(run)), text)
