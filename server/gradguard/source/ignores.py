"""What git is told to ignore."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gradguard.source.settings import compile_patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class Ignores:
    """The ignore files that apply in one folder, innermost first."""

    layers: tuple[tuple[Path, GitIgnoreSpec], ...] = ()

    def entering(self, folder: Path) -> Ignores:
        # A repository inside another one has its own rules.
        layers = () if os.path.exists(folder / ".git") else self.layers
        patterns = _patterns(folder / ".git/info/exclude") + _patterns(folder / ".gitignore")
        return Ignores(((folder, compile_patterns(patterns)), *layers) if patterns else layers)

    def match(self, path: Path, *, is_folder: bool) -> bool:
        for folder, spec in self.layers:
            verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
            if verdict is not None:
                return verdict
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


def _patterns(path: Path) -> tuple[str, ...]:
    valid = []
    if os.path.isfile(path):
        with contextlib.suppress(OSError):
            for line in path.read_text("utf-8-sig", "surrogateescape").split("\n"):
                # Git passes over a pattern that makes no sense.
                with contextlib.suppress(ValueError, re.error):
                    compile_patterns((line,))
                    valid.append(line)
    return tuple(valid)
