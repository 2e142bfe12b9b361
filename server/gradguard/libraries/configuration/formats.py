"""JSON, TOML and YAML, read as data. A file that cannot be read leaves a gap that says why."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Value
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import text_of
from gradguard.libraries.python.files import Contents, read_file, shown
from gradguard.limits import LIMITS


class Unreadable(Exception):
    """The message follows the file's name: "is not valid JSON: ..."."""

    def __init__(self, reason: str, is_limit: bool = False) -> None:
        self.reason, self.is_limit = reason, is_limit


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    parse: Callable[[str], Any]  # raises ValueError or Unreadable


def _parse_toml(text: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def _parse_yaml(text: str, floats_need_no_dot: bool = False) -> Any:
    from gradguard.libraries.configuration.safe_yaml import parse_yaml

    return parse_yaml(text, floats_need_no_dot)


JSON = Format("JSON", (".json",), json.loads)
TOML = Format("TOML", (".toml",), _parse_toml)
YAML = Format("YAML", (".yaml", ".yml"), _parse_yaml)
# OmegaConf and ruamel.yaml read `1e-3` as a number, where PyYAML reads a string.
MODERN_YAML = Format("YAML", YAML.suffixes, lambda text: _parse_yaml(text, floats_need_no_dot=True))
UNREAD: Any = object()


@lru_cache(maxsize=256)
def _parsed(text: str, format: Format) -> Any:
    """The data, which runs share and never change, or the error."""
    try:
        data = format.parse(text)
        _check_size(data)
    except Unreadable as error:
        return error.with_traceback(None)
    except RecursionError:
        return Unreadable("is nested too deeply", is_limit=True)
    except ValueError as error:
        return Unreadable(f"is not valid {format.name}: {error}")
    return data


def _check_size(data: Any) -> None:
    """Counts a shared part each time that it appears, as converting it would."""
    pending, seen = [(data, 0)], 1
    while pending:
        part, depth = pending.pop()
        if isinstance(part, (dict, list, tuple)):
            seen += len(part)
            if seen > LIMITS.data_nodes:
                raise Unreadable(f"holds more than {LIMITS.data_nodes:,} values, with aliases expanded", is_limit=True)
            if depth > LIMITS.data_depth:
                raise RecursionError
            pending += [(inner, depth + 1) for inner in (part.values() if isinstance(part, dict) else part)]


def parse(m: Machine, text: str, format: Format, name: str = "a text") -> Any:
    """UNREAD after a gap."""
    data = _parsed(text, format)
    if isinstance(data, Unreadable):
        m.gap("limit" if data.is_limit else "lost", f"{name} {data.reason}")
        return UNREAD
    return data


def load_path(m: Machine, path: Value, format: Format) -> Any:
    file = read_file(m, path, format.suffixes)
    if file is None:
        return UNREAD
    name = f"`{shown(m, file.path)}`"
    if isinstance(error := _parsed(file.text, format), Unreadable) and not error.is_limit:
        invocation_of(m).malformed.append(f"{name} {error.reason}")
    return parse(m, file.text, format, name)


def load(m: Machine, source: Value, format: Format) -> Any:
    """From an open file, its contents, or a string."""
    if isinstance(source, Contents):
        return load_path(m, source.path, format)
    text = text_of(source)
    return UNREAD if text is None else parse(m, text, format)


def format_for(path: Value, otherwise: Format) -> Format:
    name = text_of(path) or ""
    return next((known for known in (otherwise, JSON, TOML, YAML) if name.endswith(known.suffixes)), otherwise)
