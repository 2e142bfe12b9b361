"""What git is told to ignore."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gradguard.source.settings import compile_patterns

if TYPE_CHECKING:
    from pathspec import Pattern


class _Rule:
    """One line. pathspec lets it match all that lies below a match too; git does not, so it is given single names."""

    def __init__(self, line: str) -> None:
        """Raises ValueError or re.error."""
        self.ignores = not line.startswith("!")
        pattern = line.removeprefix("!")
        self._folders_only = pattern.endswith("/")
        pattern = pattern.removesuffix("/")
        names = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
        if names[-1] == "**":
            names.append("*")
        if not all(names):
            raise ValueError(line)
        self._steps = [None if name == "**" else next(iter(compile_patterns((f"/{name}",)).patterns)) for name in names]

    def matches(self, names: Sequence[str], is_folder: bool) -> bool:
        return (is_folder or not self._folders_only) and _fit(self._steps, names)


def _fit(steps: Sequence[Pattern | None], names: Sequence[str]) -> bool:
    """A step of None takes any number of names."""
    ends = {len(names)}
    for step in reversed(steps):
        if step is None:
            ends = set(range(max(ends) + 1))
        elif not (ends := {end - 1 for end in ends if end and step.match_file(names[end - 1])}):
            return False
    return 0 in ends


@dataclass(frozen=True)
class Ignores:
    """The ignore files that apply in one folder, innermost first, each with its last rule first."""

    layers: tuple[tuple[Path, tuple[_Rule, ...]], ...] = ()
    any_case: bool = False

    def entering(self, folder: Path) -> Ignores:
        layers, any_case, lines = self.layers, self.any_case, _lines(folder / ".gitignore")
        if os.path.exists(folder / ".git"):
            # A repository inside another one has its own rules.
            git = _git_folder(folder)
            layers, any_case, lines = (), _ignores_case(git), _lines(git / "info/exclude") + lines
        rules = _rules([line.lower() for line in lines] if any_case else lines)
        return Ignores(((folder, rules), *layers) if rules else layers, any_case)

    def match(self, path: Path, *, is_folder: bool) -> bool:
        """For a path whose folder is not ignored."""
        names = [name.lower() for name in path.parts] if self.any_case else path.parts
        for folder, rules in self.layers:
            below = names[len(folder.parts) :]
            for rule in rules:
                if rule.matches(below, is_folder):
                    return rule.ignores
        return False


def ignores_above(folder: Path, root: Path) -> Ignores:
    """The rules that a folder inherits from its repository, or from `root` if it is in none.

    An ignored folder inherits none: whoever asks for it wants its files.
    """
    chain = [folder, *folder.parents]
    top = next((parent for parent in chain if os.path.exists(parent / ".git")), root)
    ignores = Ignores()
    for child in reversed(chain[: chain.index(top)]):
        ignores = ignores.entering(child.parent)
        if ignores.match(child, is_folder=True):
            return Ignores()
    return ignores


def _rules(lines: Sequence[str]) -> tuple[_Rule, ...]:
    rules = []
    for line in reversed(lines):
        if not line.startswith("#"):
            # Git passes over a pattern that makes no sense.
            with contextlib.suppress(ValueError, re.error):
                rules.append(_Rule(line if line.endswith("\\ ") else line.rstrip(" ")))
    return tuple(rules)


def _git_folder(top: Path) -> Path:
    """In a submodule or a work tree, `.git` is a file that says where it is."""
    git = top / "".join(_lines(top / ".git")[:1] or [".git"]).removeprefix("gitdir: ")
    return git / "".join(_lines(git / "commondir")[:1])


def _ignores_case(git: Path) -> bool:
    config = configparser.ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=("#", ";"))
    # It keeps what it could read, and git's syntax is wider.
    with contextlib.suppress(configparser.Error):
        config.read_file(line.strip() for line in _lines(git / "config"))
    with contextlib.suppress(ValueError):
        return config.getboolean("core", "ignorecase", fallback=False)
    return False


def _lines(path: Path) -> list[str]:
    if os.path.isfile(path):
        with contextlib.suppress(OSError):
            return path.read_text("utf-8-sig", "surrogateescape").split("\n")
    return []
