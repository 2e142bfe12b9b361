"""The command lines of launches: how they are varied, compared and read."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

from gradguard.analysis.entries import Entry
from gradguard.interpreter.outline import folded
from gradguard.libraries.invocation import Alternative
from gradguard.libraries.python.folders import SOURCE_SUFFIXES
from gradguard.source.launch import Launch

_WORD = re.compile(r"[A-Za-z][\w-]*")


@lru_cache(maxsize=4096)
def entry_of(launch: Launch) -> Entry:
    folder = None if launch.folder == launch.script.parent else launch.folder
    return Entry(launch.script, "script", arguments=launch.arguments, folder=folder)


@lru_cache(maxsize=4096)
def varied(entry: Entry, alternative: Alternative) -> Entry:
    first, size = alternative.arguments[0], len(alternative.arguments)
    kept = (it for it in _options(entry.arguments) if not (it[0] == first and len(it) == size and first[0] == "-"))
    return entry._replace(arguments=(*chain(*kept), *alternative.arguments), is_guessed=True)


@lru_cache(maxsize=4096)
def words_in(arguments: tuple[str, ...]) -> frozenset[str]:
    return frozenset(folded(word) for argument in arguments for word in _WORD.findall(argument))


@lru_cache(maxsize=4096)
def files_named(entry: Entry) -> list[tuple[str, Path]]:
    names = (argument.rpartition("=")[2] for argument in entry.arguments)
    named = (name for name in names if os.path.splitext(name)[1] in SOURCE_SUFFIXES and "\0" not in name)
    return [(name, Path(os.path.normpath((entry.folder or entry.path.parent) / name))) for name in named]


@lru_cache(maxsize=4096)
def line_key(entry: Entry) -> Hashable:
    """Command lines that differ only in order are one launch."""
    return entry.path, entry.folder, frozenset(_options(entry.arguments))


def _options(arguments: tuple[str, ...]) -> list[tuple[str, ...]]:
    options: list[tuple[str, ...]] = []
    for argument in arguments:
        if argument.startswith("-") or "=" in argument or not options:
            options.append(())
        options[-1] += (argument,)
    return options


def parts_of(arguments: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (arguments[start:end] for start in range(len(arguments)) for end in range(start + 1, start + 4))


@lru_cache(maxsize=4096)
def kind_of(entry: Entry) -> Hashable:
    return entry.is_guessed, frozenset(option[0] for option in _options(entry.arguments))
