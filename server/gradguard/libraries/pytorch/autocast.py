"""Autocast: where it is on, the dtype that it gives, and the operands of which it saves a copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gradguard.autograd.cases import Cases, always, among, combined, selected, where
from gradguard.autograd.tensors import Operand, Tensor
from gradguard.interpreter.choices import boolean, options_of
from gradguard.interpreter.conditions import FALSE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import NONE, YES, Args, Const, Native, Value, constant, is_none
from gradguard.libraries import table
from gradguard.libraries.facts import Casting
from gradguard.libraries.python.contexts import Managed
from gradguard.libraries.pytorch.devices import is_on
from gradguard.libraries.pytorch.dtypes import FAMILY_OF, dtype_given, dtype_of, dtype_value
from gradguard.libraries.pytorch.run import Region, run_of

_LOWER = {"cuda": "float16", "cpu": "bfloat16"}


class Autocast(Value):
    def __init__(self, m: Machine, device: Value, dtype: Value, enabled: Value) -> None:
        self.regions: dict[str, tuple[Cond, Region]] = {}  # by device, with the paths on which it is that device's
        self.outer: dict[str, Region] = {}
        for kind, usual in _LOWER.items():
            meant = FALSE
            for cond, option in options_of(device.now(m)):
                if constant(option, kind) == kind:
                    meant = m.logic.either(meant, cond)
            lowers = [(c, always(usual) if is_none(it) else dtype_given(m, it)) for c, it in options_of(dtype.now(m))]
            lower = among(m.logic, lowers)
            # Asked for float32, it switches itself off on the CPU, and casts nothing down on a GPU.
            on = m.logic.both(enabled.truth(m), where(m.logic, lower, lambda name: int(name != "float32")))
            self.regions[kind] = meant, Region(on, lower)

    def _enter(self, m: Machine) -> dict[str, Region]:
        run, logic = run_of(m), m.logic
        outer, inner = run.autocast, {}
        for kind, (meant, region) in self.regions.items():
            before = outer.get(kind, Region(FALSE, region.lower))
            if enabled := logic.select(meant, region.enabled, before.enabled):
                inner[kind] = Region(enabled, selected(logic, meant, region.lower, before.lower))
        run.autocast = inner
        return outer

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        outer = self._enter(m)
        try:
            body(NONE)
        finally:
            run_of(m).autocast = outer

    def call(self, m: Machine, args: Args) -> Value:
        return Managed(self, args.at(0))

    def attribute(self, m: Machine, name: str) -> Value:
        """`__enter__` and `__exit__`, called by hand."""

        def switch(m: Machine, args: Args) -> Value:
            if name == "__enter__":
                self.outer = self._enter(m)
            else:
                run_of(m).autocast = self.outer
            return NONE

        return Native(switch)


def autocast(m: Machine, args: Args) -> Value:
    return Autocast(m, args.at(0, "device_type"), args.at(1, "dtype"), args.at(2, "enabled", YES))


def autocast_on(kind: str) -> Value:
    """`torch.cuda.amp.autocast` and its twin for the CPU."""
    return Native(lambda m, args: Autocast(m, Const(kind), args.at(1, "dtype"), args.at(0, "enabled", YES)))


def is_enabled(m: Machine, args: Args) -> Value:
    regions, kind = run_of(m).autocast, constant(args.at(0, "device_type", Const("cuda")))
    region = regions.get(kind) if kind else next(iter(regions.values()), None)
    return boolean(m, region.enabled if region else FALSE)


def lower_dtype(m: Machine, args: Args) -> Value:
    kind = constant(args.at(0, "device_type", Const("cuda")))
    region = run_of(m).autocast.get(kind)
    return dtype_value(m, region.lower if region else always(_LOWER.get(kind)), "float")


class Cast(NamedTuple):
    """What autocast does to one call, where `cond` holds."""

    cond: Cond
    casting: Casting
    lower: Cases


def casts_of(m: Machine, operation: str, device: Cases) -> list[Cast]:
    """A tensor whose device is not shown is taken to be where autocast is on."""
    casts, unseen = [], is_on(m, device, None)
    for kind, region in run_of(m).autocast.items():
        cond = m.logic.both(region.enabled, m.logic.either(is_on(m, device, kind), unseen))
        unseen = m.logic.without(unseen, region.enabled)
        if cond and (casting := table.casting(operation, kind)):
            casts.append(Cast(cond, casting, region.lower))
    return casts


def cast_dtype(m: Machine, casts: list[Cast], plain: Cases) -> Cases:
    """The dtype of a floating result, given what it would be without autocast."""
    result = plain
    for cond, casting, lower in casts:
        if casting.gives:
            given = lower if casting.gives == "lower" else always("float32")
            cast = combined(m.logic, plain, given, lambda own, given: own if own == "float64" else given)
            result = selected(m.logic, cond, cast, result)
    return result


def copied(m: Machine, casts: list[Cast], slot: str, tensor: Tensor, operands: list[Operand]) -> tuple[Cond, Cond]:
    """Where a copy of the tensor is saved in its place, and where that hangs on a dtype which is not shown."""
    logic, copy, doubt = m.logic, FALSE, FALSE
    for cond, casting, lower in casts if tensor.family in (None, "float") else ():
        if_low = int(slot in casting.low)
        for operand in operands if slot in casting.mixed else ():
            if_low = logic.either(if_low, where(logic, dtype_of(m, operand), lambda name: int(name == "float32")))
        if_full = int(slot in casting.full)
        for own_cond, own in tensor.dtype:
            for lower_cond, name in lower:
                here = logic.both(cond, logic.both(own_cond, lower_cond))
                if own is None and tensor.origin().relation != "parameter":
                    copy = logic.either(copy, logic.both(here, logic.both(if_low, if_full)))
                    doubt = logic.either(doubt, here if if_low != if_full else FALSE)
                elif own is None or (FAMILY_OF[own] == "float" and own != "float64"):
                    is_low = own not in (None, "float32") and (name in (None, own) or casting.gives == "float32")
                    copy = logic.either(copy, logic.both(here, if_low if is_low else if_full))
    return copy, doubt


def without_autocast(m: Machine, work: Callable[[], Value]) -> Value:
    run = run_of(m)
    outer, run.autocast = run.autocast, {}
    try:
        return work()
    finally:
        run.autocast = outer
