"""Devices: the values that name them, and where an operation runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache

from gradguard.autograd.cases import UNSEEN, Cases, always, among, combined, gathered, where
from gradguard.autograd.tensors import Operand
from gradguard.interpreter.choices import Choice, boolean, choose, options_of
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Value, constant, integer, is_none
from gradguard.libraries.pytorch.run import CPU, run_of, shared_answer

CUDA = always("cuda")


class Device(Value):
    type_name = "device"

    def __init__(self, name: str) -> None:
        self.name = name

    def attribute(self, m: Machine, name: str) -> Value:
        return Const(kind_of(self.name)) if name == "type" else m.plain()

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        run = run_of(m)
        outer, run.default_device = run.default_device, always(self.name)
        try:
            body(self)
        finally:
            run.default_device = outer

    def key(self) -> Hashable:
        return ("device", kind_of(self.name))


class UnseenDevice(Unknown):
    """The device that the model is on, where the code does not show it."""

    __slots__ = ()


@cache
def named_device(name: str) -> Device:
    return Device(name)


def kind_of(name: str | None) -> str | None:
    return name and name.partition(":")[0]


def _make_device(m: Machine, cls: Class, args: Args) -> Value:
    given = args.at(0, "type" if "type" in args.keywords else "device")
    if isinstance(given, Choice):
        return given.each(m, lambda option: _make_device(m, cls, Args([option, *args.positional[1:]])))
    name, index = _name_of(given), integer(args.get(1, "index"))
    return named_device(name if index is None else f"{name}:{index}") if name else m.plain()


DEVICE = Class("device", factory=_make_device)


def _name_of(value: Value) -> str | None:
    held = value.name if isinstance(value, Device) else constant(value)
    return held if isinstance(held, str) else f"cuda:{held}" if type(held) is int else None


def device_given(m: Machine, device: Value | None, otherwise: Cases) -> Cases:
    if is_none(device) or device is None:
        return otherwise
    options = options_of(device.now(m))
    return among(m.logic, [(cond, otherwise if is_none(it) else always(_name_of(it.now(m)))) for cond, it in options])


def device_value(m: Machine, device: Cases) -> Value:
    """What `tensor.device` is."""
    notes = m.phase(NONE).notes
    unseen = notes.get("device") or notes.setdefault("device", UnseenDevice("a device", None, plain=True))
    return choose(m, [(cond, named_device(name) if name else unseen) for cond, name in device]).now(m)


def device_of(m: Machine, operand: Operand) -> Cases:
    return operand[0][1].device if len(operand) == 1 else among(m.logic, [(cond, it.device) for cond, it in operand])


def joint_device(m: Machine, operands: Iterable[Operand]) -> Cases | None:
    """An operation's tensors share a device, but for scalars on the CPU. None if it has no tensors."""
    result = None
    for operand in operands:
        if operand and (own := device_of(m, operand)) is not result:
            if result is None:
                result, is_sized = own, bool(operand[0][1].rank)
            elif {own, result} == {CPU, UNSEEN}:
                result = CPU if (operand[0][1].rank if own is CPU else is_sized) else UNSEEN
                is_sized = True
            else:
                result = combined(m.logic, result, own, _shared)
    return result


def _shared(a: str | None, b: str | None) -> str | None:
    return a if a not in (None, "cpu") else b if b not in (None, "cpu") else a and b


def settled(m: Machine, device: Cases) -> Cases:
    """Each device by its kind, and the `device` setting for one that the code does not show."""
    return gathered(m.logic, ((cond, kind_of(name) or run_of(m).device) for cond, name in device))


def is_on(m: Machine, device: Cases, *kinds: str | None) -> Cond:
    return where(m.logic, settled(m, device), lambda kind: int(kind in kinds))


def runs_on(m: Machine, kind: str) -> Cond:
    """The assumption of a finding that holds on one device, where the code leaves the device open."""
    return shared_answer(m, "likely", f"the code runs on {'a CUDA GPU' if kind == 'cuda' else 'the CPU'}")


def has_gpu(m: Machine, args: Args) -> Value:
    """Code that asks for a GPU was written to get one."""
    run = run_of(m)
    run.gpu_guessed = run.device is None
    return boolean(m, FALSE if run.device == "cpu" else TRUE)
