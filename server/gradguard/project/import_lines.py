"""A file's imports, read from its text without parsing it. They preselect files, and decide nothing."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

_IMPORT = re.compile(r"import[ \t]*(\([^)]*\)|[ \t].*)")
_FROM = re.compile(r"[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?")
_NAME = re.compile(r"[\w.]+|\*")


class Import(NamedTuple):
    level: int
    module: str
    names: tuple[str, ...]


def imports_in(text: str) -> Iterator[Import]:
    for match in _IMPORT.finditer(text):
        before = _FROM.fullmatch(text, text.rfind("\n", 0, match.start()) + 1, match.start())
        if before is None:
            continue
        dots, module = before.groups("")
        if dots or module:
            yield Import(len(dots), sys.intern(module), tuple(map(sys.intern, _NAME.findall(match[1]))))
        else:
            for part in match[1].partition("#")[0].split(","):
                if first := _NAME.search(part):
                    yield Import(0, sys.intern(first.group()), ())
