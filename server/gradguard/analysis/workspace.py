"""The one door into the analysis. Not thread-safe: use a workspace from one thread at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from gradguard.analysis.results import Report, Suspect, Trial
from gradguard.rules.story import Insight, Save
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings
from gradguard.source.text import Source


class Workspace:
    """The files below `root`, which see each other. Paths are absolute. No root: open texts only."""

    def __init__(self, root: Path | None, settings: Settings, environment: Environment) -> None:
        self.root, self.settings, self.environment = root, settings, environment
        # Polled during every long call; when it returns true, that call raises Cancelled.
        self.cancelled: Callable[[], bool] = lambda: False

    def set_text(self, path: Path, text: str | None) -> None:
        """Use this Python text in place of the file's; None goes back to the disk."""

    def changed_on_disk(self, path: Path) -> None:
        """A file was created, changed or deleted."""

    def source(self, path: Path) -> Source:
        """The text that is analysed. Raises SourceError."""
        raise NotImplementedError

    @property
    def ready(self) -> bool:
        """Whether callers in other files can be found without a long scan."""
        return True

    def scan(self) -> None:
        """Index the workspace's imports. After Cancelled, it goes on where it stopped."""

    def check(self, path: Path, *, callers: bool = True) -> Report:
        """With `callers` false, other files' calls into this one are left out and no scan is made."""
        return Report()

    def depends_on(self, path: Path, other: Path) -> bool:
        """Whether an edit to `other` may change the report of `path`."""
        return False

    def inspect(self, path: Path, line: int, column: int) -> Insight | None:
        """The tensor variable or in-place operation at a position. Never scans."""
        return None

    def saves(self, path: Path) -> list[Save]:
        """What the file's lines save for backward. Never scans."""
        return []

    def suspects(self, path: Path) -> list[Suspect]:
        return []

    def trial(self, path: Path, texts: Mapping[Path, str]) -> Trial:
        """Analyse `path` as if these files held these texts; the workspace is left as it was."""
        raise NotImplementedError
