"""Which line moved a tensor from each version to the next, in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import NamedTuple, TypeGuard
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor

from gradguard.runtime.stacks import Stack, capture, owner

_SITES_KEPT = 256  # for each storage
_RUNS_KEPT = 64  # for each site
DATA_ALIAS = -1

# Where each in-place layer was added to its parent, and under which name.
_attachments: WeakKeyDictionary[torch.nn.Module, tuple[str, Stack]] = WeakKeyDictionary()


class Site(NamedTuple):
    """A line that writes."""

    stack: Stack
    operation: str  # "add_", "Adam.step", "ReLU(inplace=True)"; empty if the write was only noticed here, later
    attached: tuple[str, Stack] | None = None


def site_of(frame: FrameType, operation: str) -> Site:
    """The user's line, named after the optimizer or the layer that it called, if it called one."""
    attached = None
    if operation in ("embedding", "embedding_bag"):
        operation += "(max_norm=...)"
    while frame.f_back and owner(frame.f_code.co_filename) in ("torch", "gradguard", "python"):
        name = frame.f_code.co_name
        if name == "step" and isinstance(optimizer := frame.f_locals.get("self"), torch.optim.Optimizer):
            operation = f"{type(optimizer).__name__}.step"
        elif name == "forward" and _writes_in_place(layer := frame.f_locals.get("self")):
            operation, attached = f"{type(layer).__name__}(inplace=True)", _attachments.get(layer)
        frame = frame.f_back
    return Site(capture(frame), operation, attached)


def note_attachment(layer: object, name: str, frame: FrameType) -> None:
    if _writes_in_place(layer):
        _attachments[layer] = (name, capture(frame))


def _writes_in_place(layer: object) -> TypeGuard[torch.nn.Module]:
    return isinstance(layer, torch.nn.Module) and vars(layer).get("inplace") is True and layer.__hash__ is not None


class Write(NamedTuple):
    site: Site
    counter: int  # stands for the version counter: the identity of the written tensor's base, or DATA_ALIAS
    bumps: int
    is_parameter: bool


@dataclass
class _Run:
    """The versions at which one site wrote. A loop writes at even intervals, so it costs one run."""

    first: int
    last: int
    stride: int = 0

    def holds(self, version: int) -> bool:
        return self.first <= version <= self.last and (version - self.first) % (self.stride or 1) == 0


class History:
    """The writes to one storage."""

    def __init__(self) -> None:
        self.runs: dict[Write, deque[_Run]] = {}  # the site that wrote last is last
        self.version = 0  # after the last write
        self.time = 0

    def add(self, write: Write, before: int) -> None:
        runs = self.runs[write] = self.runs.pop(write, deque(maxlen=_RUNS_KEPT))
        if runs and (gap := before - runs[-1].last) > 0 and runs[-1].stride in (0, gap):
            runs[-1].last, runs[-1].stride = before, gap
        else:
            runs.append(_Run(before, before))
        if len(self.runs) > _SITES_KEPT:
            self.runs.pop(next(iter(self.runs.copy())), None)
        if write.counter != DATA_ALIAS:
            self.version = before + write.bumps

    def leaving(self, version: int) -> Iterator[Write]:
        """The writes that found a counter at `version`, latest first."""
        for write, runs in reversed(self.runs.copy().items()):  # copies, since other threads may be writing
            for run in runs.copy():
                starts = range(max(run.first, version - write.bumps + 1), min(run.last, version) + 1)
                if any(map(run.holds, starts)):
                    yield write
                    break


class WriteLog:
    """Histories hang on storages, which views, `detach()` and saved results all share, and end with them."""

    def __init__(self) -> None:
        self._histories: WeakKeyDictionary[object, History] = WeakKeyDictionary()
        self._data_aliases: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        self.time = 0

    def add_data_alias(self, tensor: Tensor) -> None:
        """`x.data` has the storage of `x` and a counter of its own."""
        self._data_aliases[id(tensor)] = tensor

    def forget_data_alias(self, tensor: Tensor) -> None:
        self._data_aliases.pop(id(tensor), None)

    def counter(self, tensor: Tensor) -> int:
        identity = id(base_of(tensor))
        return DATA_ALIAS if identity in self._data_aliases else identity

    def history(self, tensor: Tensor) -> History | None:
        return self._histories.get(memory_of(tensor))

    def start_history(self, tensor: Tensor) -> History:
        return self.history(tensor) or self._histories.setdefault(memory_of(tensor), History())

    def histories(self) -> list[History]:
        return list(self._histories.values())

    def add(self, tensor: Tensor, site: Site, before: int, after: int) -> None:
        is_parameter = isinstance(base_of(tensor), torch.nn.Parameter)
        history = self.start_history(tensor)
        history.add(Write(site, self.counter(tensor), after - before, is_parameter), before)
        history.time = self.time = self.time + 1

    def notice(self, tensor: Tensor, version: int, frame: FrameType) -> None:
        """If code that cannot be watched has written to `tensor`, records that it did so before this line."""
        history = self.history(tensor)
        known = history.version if history else 0
        if version > known and not (history and any(history.leaving(version - 1))):
            self.add(tensor, Site(capture(frame), ""), known, version)

    def hand_on(self, history: History | None, tensor: Tensor) -> None:
        """`tensor.data = other` keeps the version counter and changes the storage."""
        if history is not None:
            self._histories[memory_of(tensor)] = history


def base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def has_storage(tensor: Tensor) -> bool:
    return memory_of(tensor) is not _NO_STORAGE


def memory_of(tensor: Tensor) -> object:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):  # sparse tensors, and the wrappers of `torch.func`
        return _NO_STORAGE


class _NoStorage:
    """Tensors with no storage share one history."""


_NO_STORAGE = _NoStorage()
