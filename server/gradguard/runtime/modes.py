"""Switches gradguard's mode on and off in this thread, among modes that the program has of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gradguard.runtime.calls import CallMode

_C: Any = torch._C


def _stack() -> list[object]:
    return [_C._get_function_stack_at(i) for i in range(_C._len_torch_function_stack())]


def _replace_stack(modes: list[object]) -> None:
    for _ in range(_C._len_torch_function_stack()):
        _C._pop_torch_function_stack()
    for mode in modes:
        _C._push_on_torch_function_stack(mode)


def is_on() -> bool:
    return any(isinstance(mode, CallMode) for mode in _stack())


def is_alone() -> bool:
    """Only then can it be taken off and put back with no change to the order of the modes."""
    return _C._len_torch_function_stack() == 1 and is_on()


def switch_on(mode: CallMode) -> None:
    if not is_on():
        _C._push_on_torch_function_stack(mode)


def switch_off() -> None:
    _replace_stack([mode for mode in _stack() if not isinstance(mode, CallMode)])


@contextmanager
def switched(mode: CallMode | None) -> Iterator[None]:
    """On, or with None off, for a block."""
    before = _stack()
    if mode is None:
        switch_off()
    else:
        switch_on(mode)
    try:
        yield
    finally:
        _replace_stack(before)
