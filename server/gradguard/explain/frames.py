"""Reads a traceback's places, and finds them in a project that may lie elsewhere or on another system."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

_FORMS = (
    r'File "([^"\n]{1,500})", line (\d{1,9})',  # Python
    r"^File ([^\"\n]{1,500}?\.py):(\d{1,9})",  # IPython
    r"^(\S[^\"\n]{0,500}?\.py) in .*\n(?: .*\n|\n){0,12}?-+> *(\d{1,9})",  # IPython before 8, and Colab
    r"^(\S{1,500}\.py):(\d{1,9}):(?: in |\s*$)",  # pytest
)
_FRAME = re.compile("|".join(_FORMS), re.MULTILINE)


@dataclass(frozen=True)
class Frame:
    parts: tuple[str, ...]
    line: int


def read_frames(text: str) -> tuple[Frame, ...]:
    """Those in Python files, outside installed packages."""
    frames = []
    for match in _FRAME.finditer(text.replace("\r\n", "\n")):
        path, line = filter(None, match.groups())
        parts = PureWindowsPath(path).parts  # which takes both kinds of slash
        if path.endswith(".py") and not {"site-packages", "dist-packages"}.intersection(parts):
            frames.append(Frame(parts, int(line)))
    return tuple(frames)


def locate(frames: Iterable[Frame], files: Sequence[Path]) -> list[tuple[Path, int]]:
    """Each frame's file and line: the file whose path ends most like the frame's, if one does so best."""
    places = []
    for frame in frames:
        likeness = {path: _shared_ending(frame.parts, path.parts) for path in files}
        best = max(likeness.values(), default=0)
        matches = [path for path in files if likeness[path] == best]
        if best and len(matches) == 1:
            places.append((matches[0], frame.line))
    return places


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a.casefold() != b.casefold()), len(pairs))
