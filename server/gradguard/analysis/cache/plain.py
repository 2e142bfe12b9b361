"""Results as JSON, and back. Reading builds nothing but containers, paths and gradguard's own records."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gradguard.source.text import SourceError

_SCALARS = (str, int, float, bool, type(None))
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter)}


class NotPlain(ValueError):
    pass


def encoded(value: object) -> bytes:
    """A list of rows, each a kind and its parts, with the value last. `[n]` stands for row n. Raises NotPlain."""
    rows: list[list[object]] = []
    numbers: dict[object, list[int]] = {}

    def encode(part: object) -> object:
        if type(part) in _SCALARS:
            return part
        key = part if isinstance(part, Path) else id(part)
        if key not in numbers:
            kind, parts = _taken_apart(part)
            rows.append([kind, *map(encode, parts)])
            numbers[key] = [len(rows) - 1]
        return numbers[key]

    encode([value])
    return json.dumps(rows, separators=(",", ":")).encode()


def decoded(data: bytes) -> Any:
    """Raises NotPlain."""
    built: list[Any] = []
    try:
        for kind, *parts in json.loads(data):
            built.append(_builder(kind)([built[part[0]] if type(part) is list else part for part in parts]))
        return built[-1][0]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise NotPlain(error) from None


def canonical(value: object) -> str:
    """The same text for equal values, in any process."""
    if type(value) in _SCALARS:
        return repr(value)
    kind, parts = _taken_apart(value)
    texts = map(canonical, parts)
    return f"{kind}({','.join(sorted(texts) if isinstance(value, set | frozenset) else texts)})"


def _taken_apart(value: Any) -> tuple[str, Iterable[object]]:
    kind: type = type(value)
    if isinstance(value, Path):
        return "path", [str(value)]
    if _COLLECTIONS.get(kind.__name__) is kind:
        return kind.__name__, value
    if _MAPPINGS.get(kind.__name__) is kind:
        return kind.__name__, [*value, *value.values()]
    if kind is SourceError:
        return "error", [value.message, value.line, value.column, value.syntax]
    return f"{kind.__module__}:{kind.__name__}", [getattr(value, name) for name in _fields(kind)]


@cache
def _builder(kind: str) -> Callable[[list[Any]], object]:
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind]
    if kind in _MAPPINGS:
        return lambda parts: _MAPPINGS[kind](dict(zip(parts, parts[len(parts) // 2 :], strict=False)))
    if kind == "path":
        return lambda parts: Path(*parts)
    if kind == "error":
        return lambda parts: SourceError(*parts[:3], syntax=parts[3])
    module, name = kind.split(":")
    record = vars(sys.modules[module])[name]
    names = _fields(record)
    return lambda parts: record(**dict(zip(names, parts, strict=True)))


@cache
def _fields(record: type) -> tuple[str, ...]:
    if isinstance(record, type) and record.__module__.startswith("gradguard."):
        if is_dataclass(record):
            return tuple(field.name for field in fields(record))
        if issubclass(record, tuple):
            return tuple(vars(record)["_fields"])
    raise NotPlain(f"{record!r} is not one of gradguard's records")
