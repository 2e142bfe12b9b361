"""`re`, on short constant strings. The pattern is the checked code's, so one that could run long is not tried."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Args, Const, Native, Value
from gradguard.libraries.python.constants import fold, for_each_choice
from gradguard.libraries.shelves import Shelf, foreign
from gradguard.limits import LIMITS

RE = Shelf("re")
RE.members.update({name: Const(int(flag)) for name, flag in re.RegexFlag.__members__.items() if name != "DEBUG"})
_FUNCTIONS = ("match", "fullmatch", "search", "split", "findall", "sub")
_NOT_SYNTAX = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?[:=!P<]")


def _is_quick(pattern: str, length: int) -> bool:
    """Each repeat multiplies the ways to match by the text's length, and a repeated group without bound."""
    syntax = _NOT_SYNTAX.sub("_", pattern)
    if re.search(r"\)[\s#]*[*+{]", syntax) or "#" in syntax:
        return False
    repeats, branches = sum(map(syntax.count, "*+{")), sum(map(syntax.count, "?|"))
    return bool((length + 1) ** (repeats + 1) * 2**branches <= LIMITS.backtracking)


class _Match(Value):
    def __init__(self, found: re.Match[str]) -> None:
        self.found = found

    def attribute(self, m: Machine, name: str) -> Value:
        if name not in ("group", "groups", "groupdict", "start", "end", "span"):
            return foreign(name)
        return Native(lambda m, args: fold(m, getattr(self.found, name), args) or foreign())

    def item(self, m: Machine, index: Value) -> Value:
        return self.attribute(m, "group").call(m, Args([index]))


def _applying(name: str) -> Callable[..., object]:
    def apply(pattern: str, *given: object, **named: object) -> object:
        length = max(len(text) for text in (*given, *named.values()) if isinstance(text, str))
        if not _is_quick(pattern, length):
            raise ValueError(pattern)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = getattr(re, name)(pattern, *given, **named)
        except (re.error, RecursionError):
            raise ValueError(pattern) from None
        return _Match(result) if isinstance(result, re.Match) else result

    return apply


def _function(name: str, compiled: Args | None = None) -> Native:
    def run(m: Machine, args: Args) -> Value:
        if compiled:
            flags = compiled.at(1, "flags", Const(0))
            args = Args([compiled.at(0, "pattern"), *args.positional], {"flags": flags, **args.keywords})
        return fold(m, _applying(name), args) or foreign()

    return Native(for_each_choice(run))


class _Pattern(Value):
    def __init__(self, args: Args) -> None:
        self.args = args

    def attribute(self, m: Machine, name: str) -> Value:
        return _function(name, self.args) if name in _FUNCTIONS else foreign(name)


RE.members.update({name: _function(name) for name in _FUNCTIONS})
RE.function("compile")(lambda m, args: _Pattern(args))
