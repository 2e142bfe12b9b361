"""Notes where values lost their graph, to name the cut when a loss turns out to have none."""

from __future__ import annotations

from types import FrameType
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gradguard.runtime.report import Account, Event
from gradguard.runtime.stacks import Stack, capture
from gradguard.runtime.writes import has_storage, memory_of

_LEAVE_TORCH = frozenset(["item", "tolist", "numpy", "__float__", "__array__"])


class Cut(NamedTuple):
    stack: Stack
    how: str
    is_freezing: bool = False


class Cuts:
    """Notes hang on storages, and end with them. One counts only for a tensor that needs no grad."""

    def __init__(self) -> None:
        self._notes: WeakKeyDictionary[object, Cut] = WeakKeyDictionary()
        self._switch: Cut | None = None  # what turned gradients off
        self._exit: Cut | None = None  # the last way out of PyTorch since a backward: nothing follows a number

    def after_call(self, name: str, operands: list[Tensor], results: list[Tensor], frame: FrameType) -> None:
        if name == "_set_grad_enabled":
            self._switch = None if torch.is_grad_enabled() else self._switch or _off(frame)
        elif name == "requires_grad_":
            self.after_flagging(operands[0], frame)
        elif name in _LEAVE_TORCH:
            if any(it.requires_grad or self._note_of(it) for it in operands):
                self._exit = Cut(capture(frame), f"where `{name.strip('_')}` takes values out of PyTorch")
        elif bare := [it for it in results if not it.requires_grad]:
            reads_values = not (name.endswith("_like") or name.startswith("new_"))
            if reads_values and (cut := self._cut_of(name, operands, frame)):
                for tensor in filter(has_storage, bare):
                    self._notes[memory_of(tensor)] = cut

    def after_flagging(self, tensor: Tensor, frame: FrameType) -> None:
        if not tensor.requires_grad and isinstance(tensor, torch.nn.Parameter) and has_storage(tensor):
            self._notes[memory_of(tensor)] = Cut(capture(frame), "which freezes the weights", is_freezing=True)

    def after_backward(self) -> None:
        self._exit = None

    def _cut_of(self, name: str, operands: list[Tensor], frame: FrameType) -> Cut | None:
        if any(it.requires_grad for it in operands):
            if torch.is_grad_enabled() or name in ("detach", "data"):
                return Cut(capture(frame), f"by `{name}`, whose result has no graph")
            return self._switch or Cut(capture(frame), "which runs with gradients off")
        notes = [note for it in operands if (note := self._note_of(it))] if self._notes else []
        return min(notes, key=lambda note: note.is_freezing, default=None)

    def _note_of(self, tensor: Tensor) -> Cut | None:
        return self._notes.get(memory_of(tensor))

    def account(self, loss: object, backward: Stack) -> Account:
        cut = self._note_of(loss) if isinstance(loss, Tensor) else None
        if cut:
            event = Event("cut at", cut.stack, cut.how, with_callers=True)
        elif self._exit:
            event = Event("perhaps cut at", self._exit.stack, self._exit.how, with_callers=True)
        else:
            event = Event("cut at", (), "or nowhere: it was not seen to be computed from a tensor that needs grad")
        return Account("cut-graph", "this loss has no graph", (event, Event("needed by", backward)))


def _off(frame: FrameType) -> Cut:
    return Cut(capture(frame), "which turns gradients off")
