"""The workspace's texts with some edits made, and the way back to the originals."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.fixes.fix import Edit
from gradguard.fixes.syntax import File, NotApplicable, Splice, line_starts
from gradguard.source.cells import Cells
from gradguard.source.text import Place, SourceError

_parsed = lru_cache(maxsize=32)(File)
_starts = lru_cache(maxsize=16)(line_starts)


class Draft:
    """Never changes: `edited` gives a new one."""

    def __init__(self, workspace: Workspace, given: frozenset[Path], may_edit: Callable[[Path], bool]) -> None:
        self.workspace, self._may_edit = workspace, may_edit
        self._given = given  # files that the user opened or named, which may lie outside the root
        self._splices: dict[Path, list[Splice]] = {}  # in the original texts, in order, with gaps between them
        self.texts: dict[Path, str] = {}  # of the files that were edited

    def read(self, path: Path) -> File:
        try:
            return _parsed(path, self.texts[path] if path in self.texts else self.workspace.source(path).text)
        except SourceError:
            raise NotApplicable from None

    def file(self, path: Path) -> File:
        """Raises NotApplicable for a file that is not the user's."""
        root, real = self.workspace.root, path.resolve()
        ours = path in self._given or root is None or real.is_relative_to(root.resolve())
        if not ours or {"site-packages", "dist-packages"} & {*path.parts, *real.parts}:
            raise NotApplicable
        return self.read(path)

    def edited(self, splices: Iterable[Splice], *, one_cell: bool = False) -> Draft:
        """The splices are in this draft's texts. Raises NotApplicable if they cannot all be made."""
        merged = dict(self._splices)
        ordered = sorted(splices, key=lambda splice: (splice.path, splice.start, splice.end))
        limit: dict[Path, int] = {}
        for splice in reversed(ordered):
            if splice.end > limit.get(splice.path, splice.end):
                raise NotApplicable
            limit[splice.path] = splice.start
            original = self.workspace.source(splice.path).text
            merged[splice.path] = _merge(original, merged.get(splice.path, []), splice)
        if not all(map(self._may_edit, limit)):
            raise NotApplicable
        draft = copy(self)
        draft._splices = merged
        draft.texts = self.texts | {path: _apply(self.workspace.source(path).text, merged[path]) for path in limit}
        for path in limit:
            draft.file(path)
            if isinstance(source := self.workspace.source(path), Cells):
                starts = (self._offset(path, splice.start) for splice in ordered if splice.path == path)
                cells = {source.to_cell(_position(source.text, start)[0])[0] for start in starts}
                if (one_cell and len(cells) > 1) or not all(
                    source.can_edit(e.place, e.text) for e in draft.edits(path)
                ):
                    raise NotApplicable
        return draft

    def edits(self, path: Path) -> list[Edit]:
        """Against the workspace's text."""
        text = self.workspace.source(path).text
        return [
            Edit(Place(path, *_position(text, splice.start), *_position(text, splice.end)), splice.text)
            for splice in self._splices.get(path, [])
        ]

    def original(self, place: Place) -> Place:
        """Where a place of this draft lies in the workspace's text."""
        if place.path not in self._splices:
            return place
        starts, text = _starts(self.texts[place.path]), self.workspace.source(place.path).text
        start = self._offset(place.path, starts[place.line - 1] + place.column - 1)
        end = self._offset(place.path, starts[place.end_line - 1] + place.end_column - 1)
        return Place(place.path, *_position(text, start), *_position(text, end))

    def original_span(self, path: Path, start: int, end: int) -> tuple[int, int]:
        """An end that lies in new text gives the end of what that text replaced."""
        return self._offset(path, start), self._offset(path, end, is_end=True)

    def _offset(self, path: Path, offset: int, is_end: bool = False) -> int:
        for splice in self._splices.get(path, []):
            if offset < splice.start + is_end:
                break
            if offset < splice.start + len(splice.text):
                return splice.end if is_end else splice.start
            offset -= _growth(splice)
        return offset


def _growth(splice: Splice) -> int:
    return len(splice.text) - (splice.end - splice.start)


def _apply(text: str, splices: list[Splice]) -> str:
    for splice in reversed(splices):
        text = text[: splice.start] + splice.text + text[splice.end :]
    return text


def _merge(original: str, made: list[Splice], new: Splice) -> list[Splice]:
    """Add a splice of the edited text to those of the original. Splices that it touches become one with it."""
    before, touched, after = [], [], []
    shift = 0
    for splice in made:
        start = splice.start + shift
        if start + len(splice.text) < new.start:
            before.append(splice)
        elif start > new.end:
            after.append(splice)
        else:
            touched.append((start, start + len(splice.text), _growth(splice)))
        shift += _growth(splice)
    start, end = min([new.start, *(span[0] for span in touched)]), max([new.end, *(span[1] for span in touched)])
    current, shift = _apply(original, made), sum(map(_growth, before))
    text = current[start : new.start] + new.text + current[new.end : end]
    joined = replace(new, start=start - shift, end=end - shift - sum(span[2] for span in touched), text=text)
    return [*before, joined, *after]


def _position(text: str, offset: int) -> tuple[int, int]:
    starts = _starts(text)
    line = bisect_right(starts, offset)
    return line, offset - starts[line - 1] + 1
