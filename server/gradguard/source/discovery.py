"""Finds projects and the files in them."""

from __future__ import annotations

from pathlib import Path

from gradguard.source.settings import Settings


def project_root(path: Path) -> Path:
    """The folder whose files are in view of this one."""
    return path if path.is_dir() else path.parent


def python_files(folder: Path, settings: Settings) -> list[Path]:
    """Scripts and notebooks below a folder, sorted."""
    return sorted(folder.rglob("*.py"))
