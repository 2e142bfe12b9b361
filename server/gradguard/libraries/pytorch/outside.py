"""The parts of torch that have no model of their own: operators by name, and what is only known to exist."""

from __future__ import annotations

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Args, Value
from gradguard.libraries.pytorch.operations import native
from gradguard.libraries.pytorch.tensors import METHODS, tensors_in
from gradguard.libraries.shelves import Foreign


class _Unmodelled(Foreign):
    """Settings and bookkeeping, until it is handed a tensor: then it may do anything."""

    __slots__ = ()

    def call(self, m: Machine, args: Args) -> Value:
        if not any(tensors_in(m, value) for value in args.values()):
            return super().call(m, args)
        callee = m.unknown(f"`{self.label}`, which is not modelled")
        callee.label = self.label
        return m.libraries.unfollowed_call(m, callee, args)


def unmodelled(m: Machine, name: str) -> Value:
    value = _Unmodelled("a part of torch that is not modelled", None, plain=True)
    value.label = name
    return value


class _Operator(Value):
    """Each of its overloads does what the public function does."""

    type_name = "function"

    def __init__(self, function: Value) -> None:
        self.function = function

    def attribute(self, m: Machine, name: str) -> Value:
        return self

    def call(self, m: Machine, args: Args) -> Value:
        return self.function.call(m, args)


def operator_named(m: Machine, name: str) -> Value | None:
    """In `torch.ops.aten`."""
    function = native(f"torch.{name}") or METHODS.get(name) or native(f"torch.nn.functional.{name}")
    space, _, rest = name.partition("_")
    function = function or native(f"torch.{space}.{rest}")
    return _Operator(function) if function else None
