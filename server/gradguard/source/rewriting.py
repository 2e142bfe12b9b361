"""Carries edits of the analysed text over to a file's real bytes, and keeps every other byte."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shutil
import tempfile
import time
import tokenize
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gradguard.source.cells import Cells
from gradguard.source.files import read_stream, unix_line_ends
from gradguard.source.notebook_json import with_cell_sources
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place, Source, SourceError

Edits = Sequence[tuple[Place, str]]  # what to replace, and with what; they do not overlap
_CHANGED = "it changed while it was being checked"
_TEMPORARY = ".gradguard-"  # and eight characters of `mkstemp`'s
_ABANDONED_AFTER = 10  # seconds
_LINE_END = re.compile(r"\r\n?|\n")


def rewritten(data: bytes, analysed: Source, edits: Edits) -> bytes:
    """Raises SourceError if the bytes no longer hold the analysed text, or cannot take the edits."""
    source = read_stream(analysed.path, io.BytesIO(data))
    if source.text != analysed.text:
        raise SourceError(_CHANGED)
    if isinstance(source, Notebook):
        return _rewritten_notebook(data, source, edits)
    if isinstance(source, Cells) and not all(source.can_edit(*edit) for edit in edits):
        raise SourceError("a fix would break a magic")
    encoding, _ = tokenize.detect_encoding(io.BytesIO(unix_line_ends(data)).readline)
    text = data.decode(encoding)
    # A few East Asian encodings spell some characters in two ways.
    with contextlib.suppress(UnicodeError):
        if text.encode(encoding) == data:
            return _edited(text, edits).encode(encoding)
    raise SourceError(f"it cannot be written back exactly in {encoding}; save it as UTF-8")


def why_unwritable(path: Path) -> str | None:
    target = path.resolve()
    # Renaming over a file needs no right to write it, so ask.
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        return "it is read-only"
    return None if os.access(target.parent, os.W_OK) else "its folder is read-only"


def replace_file(path: Path, before: bytes, after: bytes) -> None:
    """Atomically, through links, keeping the mode. Raises OSError, or SourceError if the file has changed."""
    try:
        replace_files({path: (before, after)})
    except NotReplaced as refusal:
        raise refusal.error from None


class NotReplaced(Exception):
    def __init__(self, path: Path, error: SourceError | OSError) -> None:
        super().__init__(path, error)
        self.path, self.error = path, error


def replace_files(changes: Mapping[Path, tuple[bytes, bytes]]) -> None:
    """From the first bytes to the second, all or none. Raises NotReplaced, for the file that stood in the way."""
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
        try:
            # Both versions are on the disk first, so that neither going on nor going back needs more room.
            staged = {}
            for path, versions in changes.items():
                if cause := why_unwritable(path):
                    raise SourceError(cause)
                staged[path] = [cleanup.enter_context(_staged(path.resolve(), data)) for data in versions]
            for path, (old, new) in staged.items():
                if path.read_bytes() != changes[path][0]:
                    raise SourceError(_CHANGED)
                undo.callback(_put, old, path.resolve())
                _put(new, path.resolve())
        except (SourceError, OSError) as error:
            with contextlib.suppress(OSError):
                undo.close()
            raise NotReplaced(path, error) from error
        undo.pop_all()


@contextlib.contextmanager
def _staged(target: Path, data: bytes) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(prefix=_TEMPORARY, dir=target.parent)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with contextlib.suppress(OSError):
                os.chown(name, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, name)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _put(staged: Path, target: Path) -> None:
    if target.stat().st_nlink > 1:
        shutil.copyfile(staged, target)  # a rename would leave the file's other names with the old text
    else:
        os.replace(staged, target)


def clear_abandoned(folder: Path) -> None:
    """Removes the temporary files of a run that was killed. A newer one may be another run's, still in use."""
    for path in folder.glob(_TEMPORARY + "[a-z0-9_]" * 8):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


def _rewritten_notebook(data: bytes, notebook: Notebook, edits: Edits) -> bytes:
    by_cell = defaultdict(list)
    for place, text in edits:
        cell, inside = notebook.locate(place)
        if not notebook.can_edit(place, text):
            raise SourceError(f"the fix at line {inside.line} of cell {cell + 1} would break a magic or leave its cell")
        by_cell[cell].append((inside, text))
    return with_cell_sources(data, by_cell, lambda cell, source: _edited(source, by_cell[cell]))


def _edited(text: str, edits: Edits) -> str:
    """New lines end as the line on which their edit starts does."""
    ends = list(_LINE_END.finditer(text))
    starts = [0, *(end.end() for end in ends), len(text)]
    pieces, done = [], 0
    for place, new in sorted(edits, key=lambda edit: edit[0]):
        line_end = ends[min(place.line, len(ends)) - 1][0] if ends else "\n"
        pieces += [text[done : starts[place.line - 1] + place.column - 1], new.replace("\n", line_end)]
        done = starts[place.end_line - 1] + place.end_column - 1
    return "".join([*pieces, text[done:]])
