"""The Python environment whose packages the checked code imports."""

from __future__ import annotations

import sys
from functools import cached_property
from pathlib import Path


class Environment:
    def __init__(self, python: Path | None = None) -> None:
        self.python = python

    @cached_property
    def search_path(self) -> tuple[Path, ...]:
        """Folders of installed packages, without the standard library."""
        return tuple(Path(entry) for entry in sys.path if entry.endswith("-packages"))

    @cached_property
    def torch_version(self) -> tuple[int, int] | None:
        return None
