"""configparser. The real one holds the text, since it builds nothing but strings."""

from __future__ import annotations

import configparser
from collections.abc import Callable
from typing import Any

from gradguard.interpreter.conditions import Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NONE, Args, Const, Native, Series, Value
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import NotConstant, text_of, to_data, to_value
from gradguard.libraries.python.files import Contents, read_file, shown
from gradguard.libraries.shelves import Shelf, foreign
from gradguard.limits import LIMITS

CONFIGPARSER = Shelf("configparser")
_QUERIES = ("get", "getint", "getfloat", "getboolean", "sections", "options", "has_section", "has_option", "defaults")
_VIEWS = ("items", "keys", "values")
_CHANGES = ("set", "add_section", "read_dict", "remove_option", "remove_section")


class _Bounded(configparser.Interpolation):
    """References that multiply are refused before they are expanded."""

    def __init__(self, inner: configparser.Interpolation) -> None:
        self.inner = inner

    def before_get(self, parser: Any, section: str, option: str, value: str, defaults: Any) -> str:
        texts = (
            [text or "" for name in parser for _, text in parser.items(name, raw=True)] if _references(value) else []
        )
        growth = 1
        for count in sorted(map(_references, texts), reverse=True)[: configparser.MAX_INTERPOLATION_DEPTH]:
            growth *= max(count, 1)
        if growth > LIMITS.data_nodes:
            raise NotConstant
        return self.inner.before_get(parser, section, option, value, defaults)


def _references(text: str) -> int:
    return text.count("%(") + text.count("${")


class _View(Value):
    """A parser, or one of its sections."""

    def __init__(self, real: Any, root: _View | None = None) -> None:
        self.real, self.root = real, root or self
        self.is_whole = True  # no file or change was missed

    def _ask(self, m: Machine, function: Callable[..., Any], args: Args) -> Value:
        try:
            given = [to_data(m, value) for value in args.positional]
            answer = function(*given, **{name: to_data(m, value) for name, value in args.keywords.items()})
            names = [self.real.name] if self.root is not self else []
            return self._value(m, answer, ".".join(map(str, [*names, *given][:2]))) if self.root.is_whole else foreign()
        except (NotConstant, configparser.Error, LookupError, TypeError, ValueError, AttributeError):
            return foreign()

    def _value(self, m: Machine, answer: Any, option: str) -> Value:
        if isinstance(answer, configparser.SectionProxy):
            return _View(answer, self.root)
        if isinstance(answer, (list, tuple)):
            return Sequence(m, [self._value(m, part, option) for part in answer], type(answer).__name__)
        return to_value(m, answer, option)

    def item(self, m: Machine, index: Value) -> Value:
        return self._ask(m, self.real.__getitem__, Args([index]))

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        self._change(m, self.real.__setitem__, Args([index, value]))

    def contains(self, m: Machine, item: Value) -> Cond:
        return self._ask(m, self.real.__contains__, Args([item])).truth(m)

    def series(self, m: Machine) -> Series:
        return self._ask(m, lambda: list(self.real), Args([])).series(m)

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("read", "read_file", "readfp", "read_string"):
            return Native(lambda m, args: self._read(m, args.at(0), is_text=name == "read_string"))
        if name in _VIEWS:
            return Native(lambda m, args: self._ask(m, lambda *given: list(getattr(self.real, name)(*given)), args))
        if name in _QUERIES + _CHANGES and hasattr(self.real, name):
            run = self._ask if name in _QUERIES else self._change
            return Native(lambda m, args: run(m, getattr(self.real, name), args))
        return foreign(name)

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        if name == "optionxform":
            self.real.optionxform = str

    def _change(self, m: Machine, function: Callable[..., Any], args: Args) -> Value:
        self.root.is_whole &= m.path == 1 and isinstance(self._ask(m, function, args), Const)
        return NONE

    def _read(self, m: Machine, source: Value, is_text: bool) -> Value:
        for name in source.items if isinstance(source, Sequence) else [source]:
            text, where = text_of(name), "a text"
            if isinstance(name, Contents) or not is_text:
                file = read_file(m, name.path if isinstance(name, Contents) else name, (".ini", ".cfg", ".conf"))
                text, where = (file.text, f"`{shown(m, file.path)}`") if file else (None, "")
            self.is_whole &= text is not None
            try:
                self.real.read_string(text or "")
            except (configparser.Error, AttributeError) as error:
                m.gap("lost", reason := f"{where} is not valid INI: {' '.join(str(error).split())}")
                invocation_of(m).malformed.append(reason)
                self.is_whole = False
        return foreign()


def _make_parser(m: Machine, cls: Class, args: Args) -> Value:
    style = args.get(None, "interpolation")
    interpolation = configparser.ExtendedInterpolation() if style is _EXTENDED else configparser.BasicInterpolation()
    is_raw = (style is not None and style is not _EXTENDED) or cls.name == "RawConfigParser"
    try:
        settings = {name: to_data(m, value) for name, value in args.keywords.items() if name != "interpolation"}
        real = configparser.ConfigParser(interpolation=None if is_raw else _Bounded(interpolation), **settings)
    except (NotConstant, TypeError, ValueError, AttributeError):
        return foreign()
    return foreign() if cls.node else _View(real)


_EXTENDED = Value()
CONFIGPARSER.function("ExtendedInterpolation")(lambda m, args: _EXTENDED)
for _name in ("ConfigParser", "SafeConfigParser", "RawConfigParser"):
    CONFIGPARSER.add(Class(_name, factory=_make_parser), _name)
