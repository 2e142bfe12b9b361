"""What a launch handed to each of the project's functions. It overrides what an entry point would assume."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from gradguard.interpreter.frames import Frame
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import tensors_in


@dataclass
class Calls:
    plain: frozenset[str]  # the parameters that, with grad on, were only ever given plain data
    as_model: tuple[str, ...] | None  # its parameters, if it is the `forward` of a module that no other one called
    with_grad: bool = False  # grad mode was on in some call


class CallRecord:
    def __init__(self) -> None:
        self.by_function: dict[ast.AST, Calls] = {}

    def note(self, m: Machine, frame: Frame) -> None:
        assert frame.function is not None
        calls = self.by_function.get(frame.function.node)
        if calls is None:
            calls = self.by_function[frame.function.node] = Calls(frozenset(frame.names), _as_model(frame))
        if m.logic.meets(tape_of(m).grad_enabled, m.path):
            calls.with_grad = True
            calls.plain = frozenset(name for name in calls.plain if _is_plain(m, frame.names[name]))


def _as_model(frame: Frame) -> tuple[str, ...] | None:
    callers, site = [], frame.called_from
    while site is not None:
        callers.append(site.frame)
        site = site.frame.called_from
    if frame.function is None or not _is_forward(frame) or any(map(_is_forward, callers)):
        return None
    return tuple(parameter.arg for parameter in frame.function.node.args.args)


def _is_forward(frame: Frame) -> bool:
    return frame.function is not None and frame.function.name == "forward" and frame.module.outline.origin != "stub"


def _is_plain(m: Machine, value: Value) -> bool:
    if isinstance(value, Const):
        return True
    if isinstance(value := value.now(m), Unknown):
        return not value.sources
    return not any(tensor.base.needs for _, tensor in tensors_in(m, value, 1))
