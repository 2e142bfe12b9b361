"""Reads autograd's graph, and keeps notes on its nodes. A note lives in its node, and never holds one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gradguard.runtime.stacks import Stack
from gradguard.runtime.writes import History

Node = Any
ORIGIN, FREED_BY, SNAPSHOTS = "gradguard.origin", "gradguard.freed_by", "gradguard.snapshots"

next_node_number = torch.autograd._get_sequence_nr  # type: ignore[attr-defined]
SHOWS_SAVED_TENSORS = hasattr(torch._C._autograd.SavedTensor, "data")


@dataclass(slots=True)
class Origin:
    """The call that made a node. It is noted on the nodes of the call's results only."""

    stack: Stack
    operation: str
    first_node: int  # the number of the first node that the call made
    time: int  # by the write log
    # For a write to a view, whose node does not show what it saved: what it may have, and at which version.
    operands: tuple[tuple[History, int], ...] = ()


def walk(roots: Iterable[Node], first_node: int = 0) -> dict[Node, Node]:
    """Each node below the roots that is numbered `first_node` or later, with a node that takes its result."""
    consumers: dict[Node, Node] = dict.fromkeys(root for root in roots if root is not None)
    todo = list(consumers)
    while todo:
        node = todo.pop()
        for child, _ in node.next_functions:
            if child is not None and child not in consumers and (not first_node or child._sequence_nr() >= first_node):
                consumers[child] = node
                todo.append(child)
    return consumers


def origin_of(node: Node, consumers: dict[Node, Node]) -> tuple[Origin | None, bool]:
    """The call that made a node, and True; else the first watched call that used its result, and False."""
    current = node
    while current is not None:
        if origin := current.metadata.get(ORIGIN):
            return origin, current is node or node._sequence_nr() >= origin.first_node
        current = consumers[current]
    return None, False


@cache
def _slots(kind: type) -> tuple[str, ...]:
    return tuple(name.removeprefix("_raw_saved_") for name in dir(kind) if name.startswith("_raw_saved_"))


@cache
def may_save(kind: type) -> bool:
    """Generated nodes list what they save. CopySlices and the nodes of C++ extensions do not."""
    return bool(_slots(kind)) or kind.__name__ in ("CopySlices", "CppFunction")


def saved_tensors(node: Node) -> Iterator[tuple[str, Tensor]]:
    """What the node holds, read without the version check. Needs SHOWS_SAVED_TENSORS."""
    for name, slot in _plain_slots(node):
        if isinstance(tensor := slot.data, Tensor):
            yield name, tensor


def refused_tensors(node: Node, message: str) -> list[tuple[str, Tensor]]:
    """The saves that the node refuses to give up, with the error `message`."""

    def refuse(_: object) -> Tensor:
        raise RuntimeError(message)

    found: list[tuple[str, Tensor]] = []
    for name, slot in list(_plain_slots(node)):
        try:
            getattr(node, "saved_tensors" if name == "tensors" and _is_custom(node) else f"_saved_{name}")
        except RuntimeError as error:
            if str(error).partition(" Hint:")[0] not in message:
                continue
            if SHOWS_SAVED_TENSORS:
                found.append((name, slot.data))
            else:  # a hook is handed the tensor; it replaces the version check, which had failed for good
                with suppress(RuntimeError):  # it has a hook already
                    slot.register_hooks(lambda tensor, name=name: found.append((name, tensor.detach())), refuse)
    return [(name, tensor) for name, tensor in found if tensor is not None]


def _is_custom(node: Node) -> bool:
    return isinstance(node, torch.autograd.function.FunctionCtx)


def _plain_slots(node: Node) -> Iterator[tuple[str, Any]]:
    """Saves behind a hook are left out: reading one runs the user's code."""
    for name in _slots(node.__class__):
        try:
            held = getattr(node, f"_raw_saved_{name}")
        except RuntimeError:  # a freed list
            continue
        for slot in held if isinstance(held, tuple) else (held,):
            if slot is not None and getattr(slot, "unpack_hook", None) is None:
                yield name, slot


def node_operation(node: Node) -> str:
    return re.sub(r"Backward\d*$", "", node.name().rpartition("::")[2])
