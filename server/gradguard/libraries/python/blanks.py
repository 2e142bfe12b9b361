"""Text that a command line leaves open, followed far enough to see which files it could name."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from pathlib import Path

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Bound, Const, Native, Value
from gradguard.libraries.invocation import Spelling
from gradguard.libraries.python.constants import fold, text_of

# Stands for the open part while a string function runs on the rest. No file's name holds it.
_HOLE = "\ue000"


class Blank(Unknown):
    """An option's unknown value, between two known texts."""

    __slots__ = ("after", "before", "spelling")

    def __init__(self, spelling: Spelling, before: str = "", after: str = "") -> None:
        super().__init__(f"the option `{spelling.option}`, which the launch does not give", None, plain=True)
        self.spelling, self.before, self.after = spelling, before, after

    def new_part(self, label: str = "") -> Unknown:
        return Unknown(self.reason, None, plain=True)

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        if text_of(other) is None or operator not in _TEXT_OPERATORS:
            return None
        return fold_around_blank(m, _TEXT_OPERATORS[operator], Args([other, self] if reflected else [self, other]))

    def derived(self, m: Machine, key: Hashable) -> Value:
        """An f-string asks with its parts as the key, and `str(...)` with the class."""
        if key is str:
            return self
        if key not in self.notes and isinstance(key, tuple) and [p for p in key if isinstance(p, Value)] == [self]:
            parts = [self if part is self else Const(str(part)) for part in key]
            self.notes[key] = fold_around_blank(m, lambda *texts: "".join(texts), Args(parts)) or m.plain()
        return super().derived(m, key)

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("strip", "resolve", "absolute", "expanduser", "as_posix"):
            return Native(lambda m, args: self)
        if name in ("open", "read_text", "read_bytes"):
            return Bound(m.libraries.module(m, "pathlib").attribute(m, "Path").attribute(m, name), self)
        return super().attribute(m, name)


_TEXT_OPERATORS: dict[str, Callable[[str, str], object]] = {
    "add": lambda left, right: left + right,
    "truediv": Path,
    "mod": lambda left, right: left.replace("%s", right, 1),
}


def fold_around_blank(m: Machine, function: Callable[..., object], args: Args) -> Value | None:
    """Like `fold`, and an open text stays open inside the result."""
    blanks = [value for value in args.positional if isinstance(value, Blank)]
    if len(blanks) != 1:
        return fold(m, function, args)
    (blank,) = blanks
    marked = Const(blank.before + _HOLE + blank.after)
    result = fold(m, function, Args([marked if value is blank else value for value in args.positional], args.keywords))
    before, hole, after = (text_of(result) or "").partition(_HOLE)
    return Blank(blank.spelling, before, after) if hole and _HOLE not in after else None
