"""Where one call of an operation runs, and the dtype of its results."""

from __future__ import annotations

from gradguard.autograd.cases import UNSEEN, Cases, always, combined
from gradguard.autograd.tensors import Operand, Tensor
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import is_none
from gradguard.libraries import table
from gradguard.libraries.facts import Behaviour, Result
from gradguard.libraries.pytorch.autocast import cast_dtype, casts_of
from gradguard.libraries.pytorch.calls import Call
from gradguard.libraries.pytorch.devices import device_given, joint_device
from gradguard.libraries.pytorch.dtypes import dtype_given, dtype_of, promoted, usual_dtype
from gradguard.libraries.pytorch.run import run_of
from gradguard.libraries.pytorch.tensors import TensorValue


class Placement:
    __slots__ = ("call", "casts", "device", "m", "operands", "row")

    def __init__(self, m: Machine, row: str, call: Call, behaviour: Behaviour) -> None:
        self.m, self.row, self.call = m, row, call
        self.operands: list[Operand] = [operand for operand in map(call.operand, behaviour.grad_from) if operand]
        if not self.operands:
            slots = [slot for slot, value in call.values.items() if isinstance(value, TensorValue) or slot == "input"]
            self.operands = [operand for slot in slots if (operand := call.operand(slot, differentiable=False))]
        run = run_of(m)
        self.device = device_given(m, call.values.get("device"), joint_device(m, self.operands) or run.default_device)
        if call.spread and not self.operands and "device" not in call.values:
            self.device = UNSEEN
        self.casts = casts_of(m, row, self.device) if run.autocast else []

    def describe(self, made: Tensor, result: Result) -> None:
        made.device, made.dtype = self.device, self._dtype(made.family, result)

    def _dtype(self, family: str | None, result: Result) -> Cases:
        m, call = self.m, self.call
        if not is_none(given := call.values.get("dtype")) and given is not None:
            return dtype_given(m, given)
        if family is None or family == "complex" or (call.spread and not self.operands):
            return UNSEEN
        own = [operand for operand in self.operands if operand[0][1].family in (family, None)]
        if not own or (result.family and family != "float"):
            return usual_dtype(m, family) if not self.operands or family != "float" or self._is_integral() else UNSEEN
        if family != "float":
            dtype = promoted(m, own)
            return dtype if dtype in (always("bool"), always("int64")) or result.keeps_rank else UNSEEN  # sums widen
        casting = table.casting(self.row, "cpu")
        if call.layer or (casting and casting.gives == "lower"):
            # A product refuses to mix dtypes, and a layer's result follows its input.
            dtype = dtype_of(m, own[0])
            for operand in own[1:]:
                dtype = combined(m.logic, dtype, dtype_of(m, operand), lambda first, other: first or other)
        else:
            dtype = promoted(m, own)
        return cast_dtype(m, self.casts, dtype) if self.casts else dtype

    def _is_integral(self) -> bool:
        return all(tensor.family in ("int", "bool") for operand in self.operands for _, tensor in operand)
