"""Dtypes: the values that name them, and the dtype that an operation gives."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from gradguard.autograd.cases import UNSEEN, Cases, always, among, combined, gathered
from gradguard.autograd.tensors import Operand, Tensor
from gradguard.interpreter.choices import boolean, choose, options_of
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.run import run_of, shared_answer

# Each family's dtypes, the narrowest first.
_WIDTHS = {
    "bool": ("bool",),
    "int": ("uint8", "int8", "int16", "int32", "int64"),
    "float": ("float16", "bfloat16", "float32", "float64"),
    "complex": ("complex64", "complex128"),
}
FAMILY_OF: dict[str | None, str] = {name: family for family, names in _WIDTHS.items() for name in names}
USUAL = {"bool": "bool", "int": "int64", "float": "float32", "complex": "complex64"}
FAMILIES = ("bool", "int", None, "float", "complex")  # in the order of promotion
_NEITHER_HOLDS_THE_OTHER = {frozenset({"float16", "bfloat16"}): "float32", frozenset({"uint8", "int8"}): "int16"}
_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "short": "int16", "int": "int32"}
_ALIASES |= {"long": "int64", "cfloat": "complex64", "cdouble": "complex128"}


class DType(Value):
    """With no name, the dtype of a tensor that the code does not show."""

    type_name = "dtype"

    def __init__(self, family: str | None, name: str | None = None) -> None:
        self.family, self.name = family, name

    def attribute(self, m: Machine, name: str) -> Value:
        if name == "is_floating_point" and self.family:
            return boolean(m, int(self.family == "float"))
        return m.plain()

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        """An unseen dtype is taken to be its family's usual one."""
        if operator != "eq" or not isinstance(other, DType) or (self.family and other.family):
            return None
        if all(side.name in (None, USUAL.get(side.family or "")) for side in (self, other)):
            return boolean(m, m.undecided())
        return None

    def key(self) -> Hashable:
        return ("dtype", self.name or USUAL.get(self.family or ""))


NAMED = {name: DType(family, name) for name, family in FAMILY_OF.items()}
NOT_SHOWN = {family: DType(family) for family in FAMILIES}
DTYPES: dict[str, DType] = {name: dtype for name, dtype in NAMED.items() if name}
DTYPES |= {alias: NAMED[name] for alias, name in _ALIASES.items()}


def dtype_value(m: Machine, dtype: Cases, family: str | None) -> Value:
    """What `tensor.dtype` is."""
    return choose(m, [(cond, NAMED[name] if name and family else NOT_SHOWN[family]) for cond, name in dtype]).now(m)


def dtype_given(m: Machine, dtype: Value) -> Cases:
    named = ((cond, option.now(m)) for cond, option in options_of(dtype.now(m)))
    return gathered(m.logic, ((cond, it.name if isinstance(it, DType) else None) for cond, it in named))


def family_of(dtype: Value) -> str | None:
    families = {part.family if isinstance(part, DType) else None for part in (list(dtype.parts()) or [dtype])}
    return families.pop() if len(families) == 1 else None


def usual_dtype(m: Machine, family: str | None) -> Cases:
    """What a factory gives that is not told."""
    return run_of(m).default_dtype if family == "float" else always(USUAL.get(family or ""))


def array_dtype(m: Machine) -> Cases:
    """That of a tensor made from a NumPy array, if it is a floating one."""
    narrow = shared_answer(m, "may", "the NumPy array is float32")
    return ((narrow, "float32"), (m.logic.negate(narrow), "float64"))


def dtype_of(m: Machine, operand: Operand) -> Cases:
    return operand[0][1].dtype if len(operand) == 1 else among(m.logic, [(cond, it.dtype) for cond, it in operand])


def promoted(m: Machine, operands: Iterable[Operand]) -> Cases:
    """The dtype of an elementwise result: the widest of the highest family, where scalars count last."""
    ranked = [(max(_standing(tensor) for _, tensor in operand), operand) for operand in operands if operand]
    top = max((standing for standing, _ in ranked), default=None)
    result = None
    for standing, operand in ranked:
        # An operand of no known family may be a floating one.
        if standing == top or (standing[0] == FAMILIES.index(None) and operand[0][1].rank != 0):
            own = dtype_of(m, operand)
            result = own if result is None else combined(m.logic, result, own, _wider)
    return result or UNSEEN


def _standing(tensor: Tensor) -> tuple[int, bool]:
    return FAMILIES.index(tensor.family), tensor.rank != 0


def _wider(a: str | None, b: str | None) -> str | None:
    if a is None or b is None:
        return None
    return _NEITHER_HOLDS_THE_OTHER.get(frozenset({a, b})) or max(a, b, key=list(FAMILY_OF).index)
