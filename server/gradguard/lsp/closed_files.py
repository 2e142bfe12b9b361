"""Which files that are not open have their findings kept up to date, and which of them to check next."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from gradguard.lsp.projects import Projects


class ClosedFiles:
    """Used on the worker's thread only. A change is only noted: what follows from it is worked out in a pause."""

    def __init__(self, projects: Projects, clear: Callable[[Path], None]) -> None:
        self._projects, self._clear = projects, clear
        self._all = False  # whether new files are followed too
        self._followed: set[Path] = set()
        self._faulty: set[Path] = set()
        self._changed: set[Path] = set()
        self._must_list = False
        self._rearranged = False
        # In order. A file keeps its turn, so that a stream of changes starves none.
        self._stale: dict[Path, None] = {}

    def follow(self, path: Path) -> None:
        self._followed.add(path)

    def follow_all(self, whole: bool) -> None:
        self._all = self._must_list = whole
        if not whole:
            self._drop(set(self._followed))

    def changed(self, paths: Iterable[Path]) -> None:
        if self._followed:
            self._changed.update(paths)

    def rearranged(self) -> None:
        """Files have come or gone, or the settings have changed, which may matter to any file."""
        self._must_list = self._rearranged = self._all or bool(self._followed)

    def checked(self, path: Path, *, has_findings: bool) -> None:
        self._stale.pop(path, None)
        (self._faulty.add if has_findings else self._faulty.discard)(path)

    def next_stale(self) -> Path | None:
        new = self._list() if self._must_list else set()
        if self._changed or self._rearranged or new:
            stale = new | {path for path in self._followed if self._rearranged or self._is_affected(path)}
            # What the user has just touched comes first, then what Problems shows.
            first = sorted(stale & self._changed) + sorted(stale & self._faulty) + sorted(new)
            self._stale = dict.fromkeys([*first, *self._stale, *sorted(stale)])
            self._changed, self._rearranged = set(), False
        return next((path for path in self._stale if path not in self._projects.documents), None)

    def _is_affected(self, path: Path) -> bool:
        return path in self._changed or any(self._projects.depends_on(path, other) for other in self._changed)

    def _list(self) -> set[Path]:
        """Returns the files that are followed from now on."""
        self._must_list = False
        present = set(self._projects.files())
        self._drop(self._followed - present)
        new = present - self._followed if self._all else set()
        self._followed |= new
        return new

    def _drop(self, paths: set[Path]) -> None:
        self._followed -= paths
        for path in paths:
            self.checked(path, has_findings=False)
            if path not in self._projects.documents:
                self._clear(path)
