"""Finds the in-place writes that break PyTorch's backward pass."""

from __future__ import annotations

from contextlib import AbstractContextManager

__all__ = ["__version__", "watch"]
__version__ = "0.1.0"


def watch(*, silent_writes: bool = False) -> AbstractContextManager[None]:
    """Within `with gradguard.watch():`, a failing backward also names the write that broke it, on stderr.

    `silent_writes` also reports the writes that PyTorch does not notice. It keeps a copy of each saved tensor.
    """
    from gradguard.runtime import watching

    return watching(silent_writes=silent_writes)
