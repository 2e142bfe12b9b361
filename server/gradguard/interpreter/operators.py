"""Arithmetic and comparison, with bounded constant folding."""

from __future__ import annotations

import operator as python_operators
from typing import TYPE_CHECKING, Any

from gradguard.interpreter.choices import Choice, boolean
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.unknowns import Offset, Sample, Unknown, remainder, shifted, text
from gradguard.interpreter.values import LONG, Const, Option, Value, constant, integer
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine

# An assumed length is taken not to equal a number up to this; beyond it, nothing is assumed.
FEW = 4
COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}  # to their mirror images


def binary(m: Machine, operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, Const) and isinstance(right, Const):
        return _fold(m, operator, left, right)
    if operator == "mod" and left.type_name == "str" and right.type_name == "tuple":
        parts = [part.now(m) for part in right.parts()]
        if isinstance(left, Const) and all(isinstance(part, Const) for part in parts):
            return _fold(m, operator, left, Const(tuple(map(constant, parts))))
    result = m.libraries.operate(m, operator, left, right)
    if result is not None:
        return result
    if isinstance(left, Choice):
        if isinstance(right, Choice) and all(isinstance(o, Const) for o in (*left.parts(), *right.parts())):
            return m.plain()
        return left.each(m, lambda value: binary(m, operator, value, right.now(m)))
    if isinstance(right, Choice):
        return right.each(m, lambda value: binary(m, operator, left, value))
    return (
        left.operate(m, operator, right, False)
        or right.operate(m, operator, left, True)
        or _unknown_result(m, operator, left, right)
    )


def augmented(m: Machine, operator: str, left: Value, right: Value) -> Value:
    """What `left op= right` binds."""
    if isinstance(left, Const):
        return binary(m, operator, left, right)
    if result := m.libraries.update(m, operator, left, right):
        return result
    if isinstance(left, Choice):
        return left.each(m, lambda value: augmented(m, operator, value, right.now(m)))
    return left.update(m, operator, right) or binary(m, operator, left, right)


def unary(m: Machine, operator: str, operand: Value) -> Value:
    if isinstance(operand, Const):
        foldable = isinstance(operand.value, int if operator == "invert" else (int, float))
        return Const(getattr(python_operators, operator)(operand.value)) if foldable else m.plain()
    if result := m.libraries.operate(m, operator, operand, None):
        return result
    if isinstance(operand, Choice):
        return operand.each(m, lambda value: unary(m, operator, value))
    return operand.derived(m, operator) if isinstance(operand, Unknown) else m.plain()


def compare(m: Machine, operator: str, left: Value, right: Value) -> Value:
    if not (isinstance(left, Const) and isinstance(right, Const)):
        result = m.libraries.operate(m, operator, left, right)
        if result is not None:
            return result
    return boolean(m, holds(m, operator, left, right))


def holds(m: Machine, operator: str, left: Value, right: Value) -> Cond:
    if operator == "ne":
        return m.logic.negate(holds(m, "eq", left, right))
    if isinstance(left, Choice):
        return left.holds(m, lambda value: holds(m, operator, value, right))
    if isinstance(right, Choice):
        return right.holds(m, lambda value: holds(m, operator, left, value))
    if isinstance(left, Const) and isinstance(right, Const):
        return _compare_constants(m, operator, left, right)
    if left is right:
        return int(operator in ("eq", "le", "ge"))
    if isinstance(right, Unknown) and (not isinstance(left, Unknown) or ("with", left) in right.facts):
        operator, left, right = COMPARISONS[operator], right, left
    if isinstance(left, Unknown):
        return _compare_unknown(m, operator, left, right)
    if answer := left.operate(m, operator, right, False) or right.operate(m, COMPARISONS[operator], left, False):
        return answer.truth(m)
    return int(left.key() == right.key()) if operator == "eq" else m.undecided()


def identical(m: Machine, left: Value, right: Value) -> Cond:
    if isinstance(left, Choice):
        return left.holds(m, lambda value: identical(m, value, right))
    if isinstance(right, Choice):
        return right.holds(m, lambda value: identical(m, left, value))
    if isinstance(left, Const) and isinstance(right, Const):
        return int(type(left.value) is type(right.value) and left.value == right.value)
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return holds(m, "eq", left, right)
    return int(left is right)


def _compare_unknown(m: Machine, operator: str, left: Unknown, right: Value) -> Cond:
    if not isinstance(right, Const):
        left.facts["with", right] = TRUE  # so that the mirrored test asks the same side
    elif operator == "eq":
        return left.truth(m) if right.value is True else left.equals(m, right.value)
    if operator == "eq":
        return left.fact(m, ("eq", right.key()))
    if operator in ("gt", "le") and isinstance(right, Const) and right.value == 0:
        positive = left.truth(m)  # sizes, rates and weights are not negative
        return positive if operator == "gt" else m.logic.negate(positive)
    test = left.fact(m, ("lt" if operator in ("lt", "ge") else "gt", right.key()))
    return test if operator in ("lt", "gt") else m.logic.negate(test)


def _compare_constants(m: Machine, operator: str, left: Const, right: Const) -> Cond:
    if isinstance(right, Sample) and not isinstance(left, Sample):
        operator, left, right = COMPARISONS[operator], right, left
    if isinstance(left, Sample) and not isinstance(right, Sample) and (limit := integer(right)) is not None:
        # In order, an assumed length is only taken to be more than two.
        if left.assumed and left.value > LONG // 2 and limit > (FEW if operator == "eq" else 2):
            return _compare_unknown(m, operator, left.phase, right)
        if operator == "eq" and FEW < limit < left.value - 1:
            return left.phase.equals(m, limit - left.value)  # a pass that was skipped
    try:
        return TRUE if getattr(python_operators, operator)(left.value, right.value) else FALSE
    except TypeError:
        return m.undecided()


def _fold(m: Machine, operator: str, left: Const, right: Const) -> Value:
    a, b = left.value, right.value
    if operator == "mod" and isinstance(left, Sample) and isinstance(b, int) and b > 0:
        return remainder(m, left.phase, a, right)
    if _too_large(operator, a, b):
        return m.plain()
    try:
        result = getattr(python_operators, operator + "_" if operator in ("and", "or") else operator)(a, b)
    except (TypeError, ValueError, ArithmeticError):
        return m.plain()
    samples = [side for side in (left, right) if isinstance(side, Sample)]
    if not samples:
        option = left if type(left) is Option else right
        return Option(result, option.name) if type(option) is Option else Const(result)
    assumed = any(sample.assumed for sample in samples)
    if not isinstance(result, int):
        return m.plain() if assumed else Const(result)
    in_step = len(samples) == 1 and (operator == "add" or (operator == "sub" and left is samples[0]))
    return Sample(result, samples[0].phase if in_step else m.plain(), assumed)


def formatted(value: object, spec: object) -> str | None:
    """None where it fails, or where the width could ask for any amount of memory."""
    if not isinstance(spec, str) or sum(map(str.isdigit, spec)) > 2:
        return None
    try:
        return format(value, spec)
    except (TypeError, ValueError):
        return None


def _too_large(operator: str, a: Any, b: Any) -> bool:
    if isinstance(a, (str, bytes)) or isinstance(b, (str, bytes)):
        if operator == "mod":
            return not isinstance(a, str) or a.count("%") != a.count("%s") + a.count("%d")
        sizes = [len(x) if isinstance(x, (str, bytes)) else x if isinstance(x, int) else 0 for x in (a, b)]
        return (sizes[0] * sizes[1] if operator == "mul" else sum(sizes)) > LIMITS.text
    if not isinstance(a, int) or not isinstance(b, int):
        return False
    if operator in ("pow", "lshift"):
        return (a.bit_length() * b if operator == "pow" else a.bit_length() + b) > LIMITS.bits
    return a.bit_length() + b.bit_length() > LIMITS.bits


def _unknown_result(m: Machine, operator: str, left: Value, right: Value) -> Value:
    for known, other in ((left, right), (right, left)):
        if known.type_name == "str" or getattr(known, "is_text", False):
            key = (operator, known is left, known.key())
            return text(other.derived(m, key) if isinstance(other, Unknown) else m.plain())
    if operator == "mod":
        if isinstance(left, Sample):
            return remainder(m, left.phase, left.value, right)
        if integer(left) == 0:
            return left
        if isinstance(left, Unknown):
            root, shift = (left.root, left.shift) if type(left) is Offset else (left, 0)
            return remainder(m, root, shift, right)
    unknown, other = (left, right) if isinstance(left, Unknown) else (right, left)
    if not isinstance(unknown, Unknown):
        return m.unknown("an operator on an object", sources=(left, right))
    if isinstance(other, Const) and not unknown.sources:
        step = integer(other)
        if step is not None and (operator == "add" or (operator == "sub" and unknown is left)):
            return shifted(m, unknown, step if operator == "add" else -step)
        return unknown.derived(m, (operator, unknown is left, other.key()))
    if isinstance(other, Unknown) and not (unknown.sources or other.sources):
        return unknown.derived(m, (operator, other))
    return m.unknown(unknown.reason, sources=tuple(side for side in (left, right) if any(True for _ in side.parts())))
