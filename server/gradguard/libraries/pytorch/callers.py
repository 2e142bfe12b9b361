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
    with_grad: bool = False  # grad mode was on in some call


class CallRecord:
    def __init__(self) -> None:
        self.by_function: dict[ast.AST, Calls] = {}

    def note(self, m: Machine, frame: Frame) -> None:
        assert frame.function is not None
        calls = self.by_function.get(frame.function.node)
        if calls is None:
            calls = self.by_function[frame.function.node] = Calls(frozenset(frame.names))
        if m.logic.meets(tape_of(m).grad_enabled, m.path):
            calls.with_grad = True
            calls.plain = frozenset(name for name in calls.plain if _is_plain(m, frame.names[name]))


def _is_plain(m: Machine, value: Value) -> bool:
    if isinstance(value, Const):
        return True
    if isinstance(value := value.now(m), Unknown):
        return not value.sources
    return not any(tensor.base.needs for _, tensor in tensors_in(m, value, 1))
