"""The `[tool.gradguard]` table."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    source_roots: tuple[Path, ...] = ()
    torch_version: tuple[int, int] | None = None
