"""What follows from how a tensor lies in memory: operands that are copied, and operands that overlap."""

from __future__ import annotations

import re

from gradguard.autograd.tensors import Hazard, Layout, Operand, Tensor
from gradguard.interpreter.conditions import FALSE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import constant, integer
from gradguard.libraries.pytorch.calls import Call
from gradguard.libraries.pytorch.devices import device_of
from gradguard.libraries.pytorch.run import CPU, shared_answer, tape_of

_REARRANGES = frozenset(
    ["t", "T", "mT", "transpose", "permute", "view", "reshape", "flatten", "unsqueeze", "squeeze", "detach", "data"]
)
# These refuse any operand that shares memory with their target, even the very same tensor.
_INDEXED = ("index_", "scatter", "put_")
_PRODUCTS = ("addmm", "addbmm", "baddbmm", "addmv")  # these do not check
ATTENTION = "scaled_dot_product_attention"


def is_kept(name: str, call: Call, slot: str, tensor: Tensor) -> bool:
    """Products fold dimensions together, which copies an operand whose strides do not allow it."""
    if name == "einsum":
        return tensor.layout in (Layout.DENSE, Layout.SLICED) and _folds_in_place(call, slot)
    if tensor.layout in (Layout.DENSE, Layout.SLICED) or (tensor.rank is not None and tensor.rank <= 2):
        return True
    if name == ATTENTION:
        return call.feature("dropout_p == 0") == "True" and "attn_mask" not in call.values
    if name in ("linear", "Linear"):
        return False
    return tensor.layout is Layout.TRANSPOSED or tensor.rank == 3


def drop_plain_mask(m: Machine, call: Call) -> None:
    """A mask changes which kernel attention runs only if it needs grad."""
    if not tape_of(m).needs(call.operand("attn_mask", differentiable=False)):
        call.values.pop("attn_mask", None)


def takes_fused_path(m: Machine, call: Call) -> Cond:
    """The table's row for attention is its fused kernel's, which takes four dimensions."""
    ranks = {tensor.rank for slot in ("query", "key", "value") for _, tensor in call.operand(slot)} - {None}
    fused = int(ranks == {4}) if ranks else m.undecided("likely", "attention's inputs have four dimensions")
    if fused and call.feature("enable_gqa") == "True" and device_of(m, call.operand("query")) is not CPU:
        return m.logic.both(fused, shared_answer(m, "likely", "a fused kernel runs the grouped-query attention"))
    return fused


def is_padded_first(m: Machine, call: Call) -> Cond:
    """`padding="same"` pads a copy of the input if the kernel's reach is odd."""
    if constant(call.value("self.padding" if call.layer else "padding")) != "same":
        return FALSE
    settings = [(call.layer and call.value(f"self.{name}")) or m.plain() for name in ("kernel_size", "dilation")]
    sizes, dilations = ([integer(part) for part in list(it.parts()) or [it]] for it in settings)
    if None in sizes or (None in dilations and any((size or 0) % 2 == 0 for size in sizes)):
        return m.logic.negate(shared_answer(m, "likely", "the kernel's size is odd"))
    count = max(len(sizes), len(dilations))
    reaches = [((sizes * count)[axis] or 0) - 1 for axis in range(count)]
    return int(any(reach * ((dilations * count)[axis] or 0) % 2 for axis, reach in enumerate(reaches)))


def _folds_in_place(call: Call, slot: str) -> bool:
    """einsum groups an operand's dimensions into shared, own and summed ones. Each group must be a run."""
    equation = constant(call.value("equation"))
    if not isinstance(equation, str) or "->" not in equation or slot not in ("first", "second"):
        return False
    inputs, _, output = equation.replace("...", "." if " " not in equation else " . ").partition("->")
    terms = [re.findall(r"\S", term) for term in inputs.split(",")]
    if len(terms) != 2:
        return False
    own, other = terms if slot == "first" else terms[::-1]
    if all(axis in output for axis in own + other):
        return True  # an elementwise product
    text, summed = "".join(own), [axis for axis in own if axis not in output]
    groups = [[axis for axis in output if axis in own and (axis in other) == shared] for shared in (True, False)]
    return all(axis in other for axis in summed) and all("".join(group) in text for group in (*groups, sorted(summed)))


def _is_whole(tensor: Tensor) -> bool:
    while tensor.parent is not None and tensor.operation in _REARRANGES:
        tensor = tensor.parent
    return tensor.parent is None and tensor.expanded is None


def rows_of(tensor: Tensor) -> slice | None:
    """Which rows of a dense tensor it is, where the code spells them out."""
    rows = (getattr(tensor, "extras", None) or {}).get("<rows>")
    return rows.constant() if rows else None


def _is_shifted(rows: slice | None, other: slice | None) -> bool:
    """Such as `[1:]` and `[:-1]`."""
    ends = {(rows.start or 0, rows.stop or 0), (other.start or 0, other.stop or 0)} if rows and other else set()
    return len(ends) == 2 and all(0 <= start <= 2 and -2 <= stop <= 0 for start, stop in ends)


def copies_onto_itself(name: str, target: Operand, sources: Operand) -> bool:
    """Two expansions of one memory may be the same elements. `copy_` then returns before it checks for overlap."""
    return (
        name.endswith("copy_")
        and not name.startswith(_INDEXED)
        and any(
            tensor.memory is source.memory and source.expanded and tensor.layout is source.layout
            for _, tensor in target
            for _, source in sources
        )
    )


def check_overlap(m: Machine, name: str, target: Operand, operands: Operand, rows: slice | None = None) -> None:
    """A write refuses an operand that covers part of its target's memory, or all of it in another order."""
    for target_cond, tensor in () if name.startswith(_PRODUCTS) else target:
        for cond, other in operands:
            if other.memory is not tensor.memory or not tensor.memory.writes:
                continue
            own_rows, parent = (rows, tensor) if rows else (rows_of(tensor), tensor.parent)
            whole = not rows and _is_whole(tensor) and _is_whole(other)
            layouts = {tensor.layout, other.layout}
            reordered = Layout.DENSE in layouts and bool(layouts & {Layout.TRANSPOSED, Layout.PERMUTED})
            shifted = other.parent is parent and _is_shifted(own_rows, rows_of(other))
            if shifted or (whole and (reordered or name.startswith(_INDEXED))):
                write = tensor.memory.writes[-1]
                holds = m.logic.both(m.logic.both(cond, target_cond), m.path)
                tape_of(m).report(
                    Hazard("overlap", holds, write.time, tensor, write, detail="operands", cause=other.site)
                )
