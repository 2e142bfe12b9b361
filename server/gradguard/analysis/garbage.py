"""Frees what a piece of work leaves behind, without scanning the syntax trees that are kept."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collected_at_once() -> Iterator[None]:
    """The heap of a run, or of jedi, is full of cycles and holds syntax trees. If it grew old, it would linger."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()
