"""One version of a text as the editor holds it, and spans that follow its edits."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import pairwise

from lsprotocol import types
from pygls.workspace import PositionCodec

# The only line ends of both LSP and Python; `splitlines` knows more.
LINE_END = re.compile(r"\r\n?|\n")
# Comparing by characters is quadratic.
LONGEST_COMPARED_BLOCK = 1000

Change = tuple[int, int, int, int]  # old start, old end, new start, new end


@dataclass(frozen=True, eq=False)
class Text:
    """A file or a notebook cell. Lines, columns and offsets start at 0 and count code points."""

    uri: str
    version: int | None  # None: read from disk
    content: str

    @cached_property
    def starts(self) -> list[int]:
        first = 1 if self.content.startswith("\ufeff") else 0
        return [first, *(match.end() for match in LINE_END.finditer(self.content))]

    @property
    def python(self) -> str:
        """As the analysis reads it."""
        return self.content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    @property
    def line_end(self) -> str:
        first = LINE_END.search(self.content)
        return first[0] if first else "\n"

    def offset(self, line: int, column: int) -> int:
        if line >= len(self.starts):
            return len(self.content)
        return min(self.starts[line] + column, self._end_of(line))

    def point(self, offset: int) -> tuple[int, int]:
        line = max(bisect_right(self.starts, offset) - 1, 0)
        return line, offset - self.starts[line]

    def offset_at(self, position: types.Position, codec: PositionCodec) -> int:
        if position.line >= len(self.starts):
            return len(self.content)
        start = self.starts[position.line] if position.line else 0
        line = self.content[start : self._end_of(position.line)]
        # pygls clamps a column beyond the line one character short.
        within = types.Position(0, min(position.character, codec.client_num_units(line)))
        return start + codec.position_from_client_units([line], within).character

    def position_at(self, offset: int, codec: PositionCodec) -> types.Position:
        line, _ = self.point(offset)
        start = self.starts[line] if line else 0
        return types.Position(line, codec.client_num_units(self.content[start:offset]))

    def _end_of(self, line: int) -> int:
        end = LINE_END.search(self.content, self.starts[line])
        return end.start() if end else len(self.content)


@dataclass(frozen=True)
class Span:
    text: Text
    start: int
    end: int

    def range(self, codec: PositionCodec) -> types.Range:
        return types.Range(self.text.position_at(self.start, codec), self.text.position_at(self.end, codec))

    def moved_to(self, text: Text) -> Span | None:
        """The same code in a later version, unless it was deleted."""
        start, end = self.start, self.end
        for old_start, old_end, new_start, new_end in _changes(self.text, text):
            if old_start <= self.start < self.end <= old_end:
                return None
            if old_end <= self.start:
                start = self.start + new_end - old_end
            elif old_start <= self.start:
                start = new_start
            if old_start < self.end:
                end = max(self.end - old_end, 0) + new_end
        return Span(text, start, max(start, end))


@lru_cache(maxsize=8)
def _changes(old: Text, new: Text) -> tuple[Change, ...]:
    if old.content == new.content:
        return ()
    old_bounds, new_bounds = ([0, *text.starts[1:], len(text.content)] for text in (old, new))
    changes: list[Change] = []
    for a, b, c, d in _differences(_cut(old.content, old_bounds), _cut(new.content, new_bounds)):
        a, b, c, d = old_bounds[a], old_bounds[b], new_bounds[c], new_bounds[d]
        if b - a + d - c > LONGEST_COMPARED_BLOCK:
            changes.append((a, b, c, d))
        else:
            within = _differences(old.content[a:b], new.content[c:d])
            changes += [(a + i, a + j, c + k, c + m) for i, j, k, m in within]
    return tuple(changes)


def _cut(content: str, bounds: list[int]) -> list[str]:
    return [content[start:end] for start, end in pairwise(bounds)]


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Change]:
    # Most edits touch one place, and difflib is slow on what they leave alone.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail], not isinstance(old, str))
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag != "equal":
            yield head + a, head + b, head + c, head + d


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
