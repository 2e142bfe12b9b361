"""Keeps the lineage of an operation's results, and of the numbers and arrays that are taken out of tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from gradguard.autograd.lineage import FLAT, Cut, Link, links_to
from gradguard.autograd.tensors import Operand
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, tensors_in
from gradguard.libraries.shelves import Foreign

if TYPE_CHECKING:
    from gradguard.libraries.pytorch.calls import Call

U = TypeVar("U", bound=Unknown)
NOT_KNOWN = Link(TRUE, None, None)
_DESCRIBE = ("shape", "size", "ndim", "dtype")  # these say nothing of an array's values


def number_links(m: Machine, value: Value | None, cut: Cut | None = None, depth: int = 3) -> list[Link]:
    """To the tensors behind a number, an array, or a list of them. With `cut`, to those in the list too."""
    if value is None or isinstance(value, Const):
        return []
    value = value.now(m)
    if isinstance(value, TensorValue):
        return links_to([(TRUE, value)], cut) if cut else []
    if isinstance(value, Choice):
        both = m.logic.both
        return [it._replace(cond=both(c, it.cond)) for c, v in value.options for it in number_links(m, v, cut, depth)]
    if isinstance(value, Sequence) and depth:
        return [link for item in value.items for link in number_links(m, item, cut, depth - 1)]
    taken = run_of(m).taken_out
    while isinstance(value, Unknown) and value.plain:
        if value in taken:
            return [Link(TRUE, taken[value], None)]
        value = None if value.label in _DESCRIBE else value.owner
    return []


def taken_out(m: Machine, value: U, operation: str, links: list[Link]) -> U:
    """Notes what a number or an array was computed from, if a graph was lost on the way."""
    lineage = tape_of(m).lineage(operation, links) if links else None
    if lineage and (lineage.has_cut or not lineage.is_known):
        run_of(m).taken_out[value] = lineage
    return value


def stored_in(m: Machine, array: Unknown, value: Value) -> None:
    """`array[i] = value`"""
    if tape_of(m).keeps_lineage and (links := number_links(m, value, "numpy")):
        taken_out(m, array, "__setitem__", number_links(m, array) + links)


def arithmetic(m: Machine, operator: str, left: Value, right: Value | None) -> Value | None:
    """On numbers that were taken out of tensors. None leaves it to the interpreter."""
    sides = [left] if right is None else [left, right]
    if not run_of(m).taken_out or not all(map(_is_number, sides)):
        return None
    links = [link for side in sides for link in number_links(m, side)]
    if not links:
        return None
    # The same sum gives the same value, so that tests on it agree.
    first = next(side for side in sides if isinstance(side, Unknown))
    key = "arithmetic", operator, *(side.key() for side in sides)
    if key not in first.notes:
        made = Foreign(first.reason, None, plain=True) if isinstance(first, Foreign) else m.plain()
        first.notes[key] = taken_out(m, made, "div" if operator == "truediv" else operator, links)
    return first.notes[key]


def _is_number(value: Value) -> bool:
    if isinstance(value, Unknown):
        return value.plain and not value.is_text
    return isinstance(value, Const) and isinstance(value.value, (int, float))


def foreign_result(m: Machine, made: U, callee: Unknown, given: Iterable[Value]) -> U:
    """A library that has no gradients may still hand back a tensor that it was given."""
    if not tape_of(m).keeps_lineage:
        return made
    links = number_links(m, callee)
    for value in given:
        if isinstance(value, Const):
            continue
        held = tensors_in(m, value, 2)
        links += number_links(m, value) + [NOT_KNOWN if it.node else it for it in links_to(held)]
    return taken_out(m, made, callee.label, links)


def call_links(m: Machine, name: str, call: Call, grad_from: tuple[str, ...], differentiable: bool) -> list[Link]:
    """For a result of an operation in the table."""
    if name.endswith("_like") or name.startswith("new_"):  # these read only sizes and the dtype
        return number_links(m, call.values.get("data"), "copy")
    links = [NOT_KNOWN] if call.spread else []
    cut: Cut | None = "discrete" if not differentiable else "flat" if name in FLAT else None
    for slot in grad_from:
        value, operand = call.values.get(slot), call.operand(slot)
        own = links_to(operand, cut)
        if value is not None and type(value) not in (TensorValue, Const):
            own += number_links(m, value) or _unseen(call, slot, operand)
        links += _as_targets(own) if slot == "target" else own
    for slot, value in call.values.items():
        if type(value) is not Const and slot not in grad_from and slot != "out":
            own = number_links(m, value, "discrete")
            links += _as_targets(own) if slot == "target" else own
    return links


def _as_targets(links: list[Link]) -> list[Link]:
    return [link._replace(is_target=True) for link in links]


def _unseen(call: Call, slot: str, operand: Operand) -> list[Link]:
    """An argument that must hold tensors, and that shows none."""
    value = call.values.get(slot)
    is_lost = isinstance(value, Unknown) and not operand and call.needs_tensor(slot)
    return (
        [NOT_KNOWN]
        if is_lost or (isinstance(value, Sequence) and not operand and (call.needs_tensor(slot) or not value.exact))
        else []
    )
