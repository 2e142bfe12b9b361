"""Reads a traceback's places, and finds them in a project that may lie elsewhere or on another system."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from gradguard.source.discovery import INSTALLED
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Source

Line = tuple[Path, int]

_FORMS = (
    r'File "([^"\n]{1,500})", line (\d{1,9})',  # Python
    r"^File ([^\"\n]{1,500}?\.py):(\d{1,9})",  # IPython
    r"^ *(?:Cell|Input) (In ?\[\d{1,9}\])(?:, line (\d{1,9}))?",  # a cell
    r"^(\S[^\"\n]{0,500}?\.py|<ipython-input-[\w-]{1,80}>) in ",  # IPython before 8, and Colab
    r"^(\S{1,500}\.py):(\d{1,9}):(?: in |[ \t]*$)",  # pytest
)
_FRAME = re.compile("|".join(_FORMS), re.MULTILINE)
# What the kernels call a cell's code. Some names hold the number that the cell got when it ran.
_CELL = re.compile(r"In ?\[(\d+)\]|<ipython-input-(\d{1,9})-|\bipykernel_\d+[\\/]|\bipython-input-\d+\.py")
_ARROW = re.compile(r"^-*> *(\d{1,9}) +(.*)", re.MULTILINE)
_NEXT_LINE = re.compile(r".*\n[ \t]*(?!\w+Error\b|Traceback|\[Previous)(\S.*)\n")


@dataclass(frozen=True)
class Frame:
    parts: tuple[str, ...]  # of the file's path; none for a cell
    line: int
    code: str | None = None  # as the traceback quotes it
    count: int | None = None  # of a cell: `In[17]`

    @property
    def label(self) -> str:
        if self.parts:
            return f"{self.parts[-1]}:{self.line}"
        return f"line {self.line} of {'a cell' if self.count is None else f'In[{self.count}]'}"


def read_frames(text: str) -> tuple[Frame, ...]:
    """Those in cells and in Python files, outside installed packages."""
    text = re.sub(r"\r\n?", "\n", text) + "\n"
    heads = list(_FRAME.finditer(text))
    ends = [*(head.start() for head in heads[1:]), len(text)]
    frames = (_frame(head, text[head.end() : end]) for head, end in zip(heads, ends, strict=False))
    return tuple(filter(None, frames))


def _frame(head: re.Match[str], body: str) -> Frame | None:
    path, *number = filter(None, head.groups())
    arrow = _ARROW.search(body)
    if not number and not arrow:
        return None
    line = int(number[0] if number else arrow[1] if arrow else 0)
    quoted = arrow or (_NEXT_LINE.match(body) if head[0].startswith('File "') or head[0].endswith("in ") else None)
    code = quoted.groups()[-1].strip() if quoted else None
    if cell := _CELL.search(path):
        return Frame((), line, code, next(map(int, filter(None, cell.groups())), None))
    parts = PureWindowsPath(path).parts  # which takes both kinds of slash
    return Frame(parts, line, code) if path.endswith(".py") and INSTALLED.isdisjoint(parts) else None


def locate(
    frames: Iterable[Frame],
    files: Sequence[Path],
    source: Callable[[Path], Source] | None = None,
    active: Path | None = None,
) -> list[Line]:
    """Each frame's file and line, if one fits best. The quoted code outweighs the number: files get edited."""
    places = []
    for frame in frames:
        fits = _in_scripts(frame, files, source) if frame.parts else _in_notebooks(frame, files, source)
        ranked = sorted(((fit, path == active, -distance), path, line) for fit, distance, path, line in fits)
        if ranked and (len(ranked) == 1 or ranked[-1][0] != ranked[-2][0]):
            places.append(ranked[-1][1:])
    return places


Fit = tuple[int, int, Path, int]  # how well it fits, how far from the frame's number, and where


def _in_scripts(frame: Frame, files: Sequence[Path], source: Callable[[Path], Source] | None) -> Iterator[Fit]:
    for path in files:
        if likeness := _shared_ending(frame.parts, path.parts):
            lines = _quoting(frame.code, source(path).lines) if frame.code and source else [frame.line]
            yield from ((likeness, abs(line - frame.line), path, line) for line in lines)


def _in_notebooks(frame: Frame, files: Sequence[Path], source: Callable[[Path], Source] | None) -> Iterator[Fit]:
    for path in files:
        if source and path.suffix == ".ipynb" and isinstance(notebook := source(path), Notebook):
            counts = dict(enumerate(notebook.counts))
            for index, cell in enumerate(notebook.cells):
                lines, ran = cell.split("\n"), frame.count is not None and counts.get(index) == frame.count
                numbered = [frame.line] if ran and frame.line <= len(lines) else []
                for line in _quoting(frame.code, lines) if frame.code else numbered:
                    yield ran, abs(line - frame.line), path, notebook.from_cell(index, line)


def _quoting(code: str, lines: Sequence[str]) -> list[int]:
    """A terminal may have broken the quoted line."""
    return [number for number, line in enumerate(lines, 1) if line.lstrip().startswith(code)]


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a.casefold() != b.casefold()), len(pairs))
