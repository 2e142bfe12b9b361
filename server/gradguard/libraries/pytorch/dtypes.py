"""Dtypes and devices: just enough to tell whether a conversion returns its input."""

from __future__ import annotations

from collections.abc import Hashable

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Value


class DType(Value):
    """`usual` is the dtype that tensors of its family are taken to have: float32, int64, bool."""

    type_name = "dtype"

    def __init__(self, family: str | None, usual: bool) -> None:
        self.family, self.usual = family, usual

    def attribute(self, m: Machine, name: str) -> Value:
        if name == "is_floating_point" and self.family:
            return boolean(m, int(self.family == "float"))
        return m.plain()

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        if operator == "eq" and isinstance(other, DType) and not (self.family and other.family):
            return boolean(m, m.undecided()) if self.usual and other.usual and self is not other else None
        return None

    def key(self) -> Hashable:
        return (self.family, True) if self.usual else self


USUAL = {family: DType(family, True) for family in ("float", "int", "bool", "complex", None)}
DTYPES: dict[str, Value] = {
    **dict.fromkeys(("float", "float32"), USUAL["float"]),
    **dict.fromkeys(("long", "int64"), USUAL["int"]),
    **dict.fromkeys(("cfloat", "complex64"), USUAL["complex"]),
    "bool": USUAL["bool"],
    **{name: DType("float", False) for name in ("double", "float64", "half", "float16", "bfloat16")},
    **{name: DType("int", False) for name in ("int", "int32", "int16", "short", "int8", "uint8")},
    **{name: DType("complex", False) for name in ("cdouble", "complex128")},
}


class Device(Unknown):
    """The device that the model is on."""

    __slots__ = ()


def family_of(dtype: Value) -> str | None:
    families = {part.family if isinstance(part, DType) else None for part in (list(dtype.parts()) or [dtype])}
    return families.pop() if len(families) == 1 else None
