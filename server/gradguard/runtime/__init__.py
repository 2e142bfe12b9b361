"""Watches a running program, to name the write behind PyTorch's error. The only room that imports torch.

PyTorch keeps its own version check and raises its own error: nothing here uses saved-tensor hooks.
`launch`, `stacks` and `report` must load no torch, so that a script can set variables before it imports it.
"""

from __future__ import annotations

from contextlib import AbstractContextManager


class TorchTooOld(RuntimeError):
    pass


def watching(*, silent_writes: bool) -> AbstractContextManager[None]:
    """Loads torch. Raises TorchTooOld."""
    import torch

    if torch.__version__ < "2.3":  # compares as a version
        raise TorchTooOld(f"watching needs torch 2.3 or later, not {torch.__version__}")
    from gradguard.runtime import graph, watcher

    if silent_writes and not graph.SHOWS_SAVED_TENSORS:
        raise TorchTooOld(f"torch {torch.__version__} is too old to find silent writes: it hides what a node saved")
    return watcher.installed(silent_writes=silent_writes)
