"""PyYAML's safe loader, which builds no objects, with bounds on what a file can make it do."""

from __future__ import annotations

import re
from typing import Any

import yaml

from gradguard.libraries.configuration.formats import Unreadable
from gradguard.limits import LIMITS

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    """A tag that would build an object gives a value that is not known."""


class _ModernLoader(_Loader):
    pass


_Loader.add_constructor(None, lambda loader, node: ...)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", lambda loader, node: tuple(loader.construct_sequence(node)))
_ModernLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


def parse_yaml(text: str, floats_need_no_dot: bool) -> Any:
    """Raises ValueError or Unreadable."""
    try:
        _measure(text)
        return yaml.load(text, _ModernLoader if floats_need_no_dot else _Loader)
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{where}") from None
    except (yaml.YAMLError, TypeError, LookupError, AttributeError) as error:  # `!!bool maybe` raises a KeyError
        raise ValueError(str(error).partition("\n")[0]) from None


def _measure(text: str) -> None:
    """Before anything is built: merge keys expand while loading, and deep nesting overflows the C parser's stack."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > LIMITS.data_depth:
            raise RecursionError
        if total > LIMITS.data_nodes:
            raise Unreadable(f"holds more than {LIMITS.data_nodes:,} values, with aliases expanded", is_limit=True)
