"""Finds the writes that PyTorch does not count, by comparing saved tensors with copies of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import torch
from torch import Tensor
from torch.utils import _python_dispatch

from gradguard.runtime import graph
from gradguard.runtime.diagnosis import save_event, write_event
from gradguard.runtime.graph import Node
from gradguard.runtime.report import Account, Event, Reporter
from gradguard.runtime.stacks import STAND_IN, Stack, capture, owner
from gradguard.runtime.writes import Site, memory_of, site_of

# Norm layers update these on each call, and their backward reads them only in evaluation mode.
_RUNNING_STATISTICS = ("running_mean", "running_var")


class Snapshot:
    """A saved tensor, and its values when it was saved. Its node owns it."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        self.name, self.identity = name, id(tensor)
        self.alias, self.version = tensor.detach(), tensor._version
        self.values = _bytes(self.alias).clone()
        self.write: Event | None = None

    def differs_from(self, tensor: Tensor) -> bool:
        return tensor.device != self.values.device or not torch.equal(_bytes(tensor.detach()), self.values)

    def newly_written(self) -> bool:
        return self.write is None and self.alias._version == self.version and self.differs_from(self.alias)


class _Snapshots:
    """A weak set that one thread can go through while another adds to it."""

    def __init__(self) -> None:
        self.held: WeakValueDictionary[int, Snapshot] = WeakValueDictionary()

    def add(self, snapshots: Iterable[Snapshot]) -> None:
        for snapshot in snapshots:
            self.held[id(snapshot)] = snapshot

    def __iter__(self) -> Iterator[Snapshot]:
        return filter(None, (weak() for weak in self.held.valuerefs()))


class SilentWrites:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._by_memory: WeakKeyDictionary[object, _Snapshots] = WeakKeyDictionary()
        self._exposed = _Snapshots()  # NumPy may hold their memory
        self._unfinished: list[ref[Any]] = []  # custom Functions whose forward may still be running
        self._last_line: Stack = ()

    def copy_saves(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if graph.SNAPSHOTS in node.metadata:
                continue
            snapshots = node.metadata[graph.SNAPSHOTS] = [
                Snapshot(name, tensor) for name, tensor in _comparable_saves(node)
            ]
            for snapshot in snapshots:
                self._by_memory.setdefault(memory_of(snapshot.alias), _Snapshots()).add([snapshot])
                if _numpy_may_hold(snapshot.alias):
                    self._expose([snapshot])

    def copy_saves_later(self, context: Node, tensors: Iterable[object]) -> None:
        self._unfinished.append(ref(context))
        if any(isinstance(tensor, Tensor) and _is_plain(tensor) and _numpy_may_hold(tensor) for tensor in tensors):
            self._expose([])

    def before_call(self) -> None:
        if self._unfinished:
            contexts = [context for weak in self._unfinished if (context := weak()) is not None]
            self._unfinished = [ref(context) for context in contexts if context.to_save]
            self.copy_saves(context for context in contexts if not context.to_save)

    def after_call(self, operands: list[Tensor], written: list[Tensor], operation: str, frame: FrameType) -> None:
        if operation in ("numpy", "__array__", "__dlpack__", "data_ptr") and (found := self._snapshots(operands)):
            self._expose(found)
        # Fused optimizers and norm layers write without counting.
        suspects = operands if operation.endswith(("_", "_norm")) and not operation.endswith("__") else written
        self.check(suspects, lambda: site_of(frame, operation))

    def check(self, tensors: list[Tensor], site: Callable[[], Site]) -> None:
        for snapshot in self._snapshots(tensors):
            if snapshot.newly_written():
                snapshot.write = write_event(site())

    def before_replacing(self, tensor: Tensor, frame: FrameType) -> None:
        for snapshot in self._snapshots([tensor]):
            if snapshot.write is None and snapshot.identity == id(tensor):
                snapshot.write = write_event(Site(capture(frame), "x.data = ..."))

    def compare(self, node: Node, consumers: dict[Node, Node], backward: Stack, retains: bool) -> None:
        """Called as the node is about to read what it saved."""
        snapshots = node.metadata.get(graph.SNAPSHOTS)
        if not snapshots:
            return
        for snapshot, (_, tensor) in zip(snapshots, _comparable_saves(node), strict=False):
            if tensor._version == snapshot.version and snapshot.differs_from(tensor):
                write = snapshot.write or Event("written at", (), "by code that cannot be watched")
                headline = (
                    f"a tensor of shape {list(tensor.shape)} was written after it was saved for backward. "
                    "PyTorch did not notice, so the gradients may be wrong"
                )
                events = (save_event(node, consumers, snapshot.name), write, Event("needed by", backward))
                self._reporter.add(Account("silent-write", headline, events))
        if not retains:
            snapshots.clear()

    def _snapshots(self, tensors: list[Tensor]) -> set[Snapshot]:
        return {snapshot for tensor in tensors for snapshot in self._by_memory.get(memory_of(tensor), ())}

    def _expose(self, snapshots: Iterable[Snapshot]) -> None:
        """NumPy writes without calling torch, so memory that it holds is compared after each of the user's lines."""
        self._exposed.add(snapshots)
        if sys.gettrace() is None:  # else it is traced already, or a debugger is
            self._last_line = capture(sys._getframe())
            for frame in _frames(sys._getframe()):
                if _is_users(frame):
                    frame.f_trace = self._trace
            sys.settrace(self._trace)

    def stop_tracing(self) -> None:
        if sys.gettrace() == self._trace:
            sys.settrace(None)

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if not _is_users(frame):
            return None
        if (self._exposed.held or self._unfinished) and not is_intercepted():
            with torch._C.DisableTorchFunction():
                self.before_call()
                for snapshot in self._exposed:
                    if snapshot.newly_written():
                        snapshot.write = Event("written at", self._last_line, "through NumPy or a pointer", True)
        self._last_line = capture(frame.f_back if event == "return" else frame)
        return self._trace


def is_intercepted() -> bool:
    """A dispatch mode, such as a tracer or a FLOP counter, would take the copying for a part of the program."""
    return bool(_python_dispatch.is_in_torch_dispatch_mode())


def _is_users(frame: FrameType) -> bool:
    return owner(frame.f_code.co_filename) == "user" and frame.f_code.co_name != STAND_IN


def _numpy_may_hold(tensor: Tensor) -> bool:
    return not tensor.untyped_storage().resizable()  # as `numpy()` and `from_numpy` leave it


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _comparable_saves(node: Node) -> Iterator[tuple[str, Tensor]]:
    training = getattr(node, "_saved_training", False)
    for name, tensor in graph.saved_tensors(node):
        if _is_plain(tensor) and not (training and name in _RUNNING_STATISTICS):
            yield name, tensor


def _is_plain(tensor: Tensor) -> bool:
    if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return False
    special = tensor.is_nested or tensor.is_meta or tensor.is_quantized or tensor._is_zerotensor()
    return not special and torch._C._has_storage(tensor)


def _bytes(tensor: Tensor) -> Tensor:
    """Compared as bytes, a NaN equals itself."""
    return tensor.resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8)
