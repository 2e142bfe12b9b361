"""The other ways that a launch could have gone, as plain data."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gradguard.interpreter.frames import Fork
from gradguard.interpreter.machine import Machine
from gradguard.libraries.invocation import Alternative, Invocation, invocation_of
from gradguard.source.text import Place
from gradguard.stories.spots import place_of, users_site

ANY_VALUE = "<N>"  # on a command line, a value that is not known


@dataclass(frozen=True)
class Turn:
    """A test or a lookup that options decided."""

    place: Place
    alternatives: tuple[Alternative, ...]  # that could make it go another way; none where a file gave the option
    skipped_lines: tuple[tuple[int, int], ...]
    skipped_names: frozenset[str]  # that the skipped code speaks of
    constants: frozenset[str]  # that the options were compared with

    def skips(self, path: Path, line: int) -> bool:
        return path == self.place.path and any(first <= line <= last for first, last in self.skipped_lines)


def turns_of(m: Machine) -> tuple[Turn, ...]:
    invocation, offered = invocation_of(m), defaultdict(list)
    for alternative in invocation.alternatives:
        if alternative.file is None:
            offered[alternative.option].append(alternative)
    found: dict[tuple[ast.AST, frozenset[str]], Turn] = {}
    for fork in m.forks:
        key = fork.site.node, fork.options
        skipped = [node for node in fork.skipped if hasattr(node, "lineno")]
        if key in found or (site := users_site(fork.site)) is None:
            continue
        outline, constants = fork.site.frame.module.outline, _constants(fork)
        alternatives = [
            alternative
            for option in sorted(fork.options)
            for alternative in offered[option] or _spelt(invocation, option, fork, constants)
        ]
        found[key] = Turn(
            place_of(site),
            tuple(alternatives),
            tuple((node.lineno, node.end_lineno) for node in skipped if site is fork.site),  # type: ignore[attr-defined]
            frozenset(name for node in fork.skipped for name in outline.vocabulary(node).names),
            frozenset(constants),
        )
    return tuple(found.values())


def _constants(fork: Fork) -> list[str]:
    comparisons = (node for node in ast.walk(fork.site.node) if isinstance(node, (ast.Compare, ast.MatchValue)))
    constants = (node.value for test in comparisons for node in ast.walk(test) if isinstance(node, ast.Constant))
    return list(dict.fromkeys(value for value in constants if isinstance(value, str)))


def _spelt(invocation: Invocation, option: str, fork: Fork, constants: list[str]) -> Iterator[Alternative]:
    """An option that takes any value is given those that the test names, or else one that is not known."""
    if spelling := invocation.spellings.get(option):
        yield from map(spelling.selecting, constants or fork.keys or [ANY_VALUE])
