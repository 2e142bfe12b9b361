"""Outcomes of runs, and reports of whole checks, in the store."""

from __future__ import annotations

import hashlib
import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import gradguard
from gradguard.analysis.cache.facts import Facts, WatchedFiles
from gradguard.analysis.cache.plain import NotPlain, canonical, decoded, encoded
from gradguard.analysis.cache.store import Store
from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome, Outcomes, dependency

LEAST_STEPS = 500  # a shorter run is quicker to repeat than to keep

_log = logging.getLogger(__name__)


class Cache:
    """One project's part of the store."""

    def __init__(self, store: Store, files: WatchedFiles) -> None:
        self._store, self.files, self._program = store, files, program_version()

    def get(self, subject: object) -> Any:
        """None unless it was kept, and all that it rests on still holds."""
        data = self._store.get(self._key(subject))
        if data is None:
            return None
        # The facts come first, so that a result that is out of date is not built.
        facts, _, result = data.partition(b"\n")
        try:
            return decoded(result) if self.files.hold(decoded(facts)) else None
        except NotPlain as error:
            _log.debug("an entry of the cache cannot be read: %s", error)
            return None

    def put(self, subject: object, facts: Facts, result: object) -> None:
        # The editor's unsaved texts would only push out what others can use.
        if self.files.are_saved(facts):
            try:
                self._store.put(self._key(subject), encoded(facts) + b"\n" + encoded(result))
            except NotPlain as error:
                _log.warning("not cached: %s", error)

    def _key(self, subject: object) -> str:
        files, environment = self.files, self.files.environment
        # These are applied to the findings afterwards.
        settings = replace(
            files.settings, select=None, extend_select=frozenset(), ignore=frozenset(), severity=(), per_file_ignores=()
        )
        packages = environment.search_path, dict(environment.redirects), environment.torch_version
        return canonical([self._program, files.root, settings, packages, subject])


class StoredOutcomes(Outcomes):
    def __init__(self, cache: Cache, poll: Callable[[], None]) -> None:
        super().__init__(cache.files, poll)
        self._cache = cache

    def work_out(self, entry: Entry) -> Outcome:
        files = self._cache.files
        if (kept := self._cache.get(entry)) is not None:
            outcome: Outcome = kept[0]
            names = kept[1]
            return replace(
                outcome, layout=files.layout, reads={path: dependency(files, path, names[path]) for path in names}
            )
        facts: Facts = {}
        with files.watching(facts):
            outcome = super().work_out(entry)
        # An internal error may be a lack of memory.
        if outcome.steps >= LEAST_STEPS and not outcome.run.internal_error:
            names = {path: read.names for path, read in outcome.reads.items()}
            self._cache.put(entry, facts, (replace(outcome, layout=0, reads={}), names))
        return outcome


@lru_cache
def program_version() -> str:
    """Of gradguard's own files and of Python, whose parser and standard library decide results too."""
    home, total = Path(gradguard.__file__).parent, hashlib.sha256()
    for path in sorted(path for pattern in ("*.py", "*.json") for path in home.rglob(pattern)):
        total.update(path.relative_to(home).as_posix().encode() + path.read_bytes())
    return f"{gradguard.__version__} {total.hexdigest()} {sys.version} {sys.platform}"
