"""Reads files from disk."""

from __future__ import annotations

from importlib.util import decode_source
from pathlib import Path

from gradguard.source.text import Source


def read_source(path: Path) -> Source:
    """A script or a notebook. Raises SourceError."""
    return Source(path, decode_source(path.read_bytes()))
