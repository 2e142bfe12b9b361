"""Colour, progress, and showing users' text so that it cannot steer the terminal."""

from __future__ import annotations

import os
import sys
import time
import unicodedata
from pathlib import Path
from typing import TextIO

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_STYLES = {"error": "1;31", "warning": "1;33", "information": "1;36", "frame": "1;34", "bold": "1"}


class Paint:
    def __init__(self, stream: TextIO) -> None:
        wanted = bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)
        self._on = wanted and not os.environ.get("NO_COLOR")

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._on else text


class Progress:
    """A counter on standard error, for a run on a terminal that takes a while."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._drawn = total, 0, ""
        self._next_draw = time.monotonic() + _QUIET_SECONDS if _is_terminal(sys.stderr) else float("inf")

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + _REDRAW_SECONDS
            self._drawn = f"Checking {self._done:,}/{self._total:,}"
            print(f"\r{self._drawn}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._drawn:
            print(f"\r{' ' * len(self._drawn)}\r", end="", file=sys.stderr, flush=True)


def complain(message: str) -> None:
    print(f"{Paint(sys.stderr)('error', 'gradguard:')} {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """On one line, with tabs as spaces and control characters as escapes."""
    return text if text.isprintable() else "".join(map(_printable_character, text))


def width(text: str) -> int:
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def short_path(path: Path) -> str:
    """Relative, if it is below the current folder."""
    return (path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path).as_posix()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _printable_character(char: str) -> str:
    if char.isprintable() or unicodedata.category(char) == "Zs":
        return char
    return {"\t": "    ", "\f": " ", "\n": " "}.get(char) or ascii(char)[1:-1]


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
