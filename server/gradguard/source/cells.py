"""Code as it is typed into IPython, in cells, read as one Python text."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradguard.source.magics import without_magics
from gradguard.source.text import Place, Source, parses

_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+(?=[^\s#])")
_METHOD = re.compile(r"(?:@.*\s+)*(?:async\s+)?def\s+\w+\s*\(\s*self\b")
# As Jupytext, VS Code and Spyder write it, and as nbconvert does.
_MARKER = re.compile(r"^(?=# ?%%|# In\[[\d ]*\]|# <codecell>)", re.MULTILINE)


class Cells(Source):
    """Cells count from 0 and lines from 1. `starts` are the lines of `text` on which the cells start."""

    def __init__(self, path: Path, text: str, cells: Sequence[str], starts: Sequence[int]) -> None:
        super().__init__(path, text)
        self.cells, self._starts = cells, starts

    def to_cell(self, line: int) -> tuple[int, int]:
        """The cell, and the line in it, of a line of the joined text."""
        cell = max(0, bisect_right(self._starts, line) - 1)
        return cell, max(1, line - self._starts[cell] + 1)

    def describe_line(self, line: int) -> str:
        return super().describe_line(self.to_cell(line)[1])

    def from_cell(self, cell: int, line: int) -> int:
        return self._starts[cell] + line - 1

    def locate(self, place: Place) -> tuple[int, Place]:
        """The cell in which a place starts, and the place in that cell's lines, cut off at the cell's end."""
        cell, line = self.to_cell(place.line)
        lines = self.cells[cell].split("\n")
        end = (line + place.end_line - place.line, place.end_column)
        end_line, end_column = min(end, (len(lines), len(lines[-1]) + 1))
        return cell, replace(place, line=min(line, end_line), end_line=end_line, end_column=end_column)

    def can_edit(self, place: Place, text: str) -> bool:
        """Whether an edit of the joined text can be made in one cell and leaves its magics whole."""
        cell, inside = self.locate(place)
        written = Source(self.path, self.cells[cell])
        if self.code(place) not in (written.code(inside), written.code(inside) + "\n"):
            return False
        read, typed = self.lines[place.line - 1], written.lines[inside.line - 1]
        if read == typed or "\n" not in text:
            return True
        # New lines may go above a magic, but they would lack a session's prompt.
        return place.column == 1 and _indentation(read) == _indentation(typed)


def script(path: Path, text: str) -> Source:
    """One that is cut into cells by `# %%` may hold magics. It keeps its lines, and counts as one cell."""
    may_be_cut = any(sign in text for sign in ("%%", "# In[", "<codecell>"))  # far faster than the pattern
    if not (may_be_cut and _MARKER.search(text)) or parses(text):
        return Source(path, text)
    return Cells(path, "".join(map(without_magics, _MARKER.split(text))), [text], [1])


def pasted(path: Path, text: str) -> Source:
    """A script in an editor, which may also be a piece of one that is indented as a whole."""
    if lines := header(text):
        return Cells(path, "\n".join([*lines, text]), [text], [1 + len(lines)])
    return script(path, text)


def header(code: str) -> list[str]:
    """The lines to put above code that is indented as a whole, as IPython accepts it."""
    if not (indented := _INDENTED.match(code)):
        return []
    return ["class Pasted(nn.Module):" if _METHOD.match(code, indented.end()) else "if True:"]


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
