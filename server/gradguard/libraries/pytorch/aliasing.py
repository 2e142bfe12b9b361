"""Operations whose aliasing depends on what the code shows: indexing, reshaping, detaching."""

from __future__ import annotations

from typing import Literal

from gradguard.autograd.cases import selected
from gradguard.autograd.digest import viewed
from gradguard.autograd.lineage import link_to, links_to
from gradguard.autograd.tensors import Action, Layout, Operand, Tensor
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import Range, Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Native, Slice, Value, constant, integer
from gradguard.libraries.priors import is_scalar_name
from gradguard.libraries.pytorch.devices import device_of
from gradguard.libraries.pytorch.dtypes import array_dtype, dtype_of
from gradguard.libraries.pytorch.lineages import number_links, taken_out
from gradguard.libraries.pytorch.operations import maybe
from gradguard.libraries.pytorch.run import CPU, tape_of
from gradguard.libraries.pytorch.shapes import indexed_sizes, rank_given
from gradguard.libraries.pytorch.strides import check_overlap
from gradguard.libraries.pytorch.tensors import (
    PROPERTIES,
    SETTERS,
    TensorValue,
    each_tensor,
    fresh,
    has_shadow,
    is_likely,
    is_strided,
    operand_of,
    operands_of,
    tensor_method,
)
from gradguard.libraries.shelves import Foreign, foreign

Verdict = Literal["view", "copy", "may"]


def receiver(m: Machine, args: Args) -> Operand:
    return operand_of(m, args.get(0, "input"), certain=True)


def copy_of(
    m: Machine, tensor: Tensor, operation: str, family: str | None = None, as_view: bool = False
) -> TensorValue:
    tape = tape_of(m)
    made = fresh(m, operation, family or tensor.family, tensor.rank)
    made.dtype, made.device = tensor.dtype, tensor.device
    is_discrete = made.family in ("int", "bool")
    made.lineage = tape.lineage(operation, [link_to(tensor, cut="discrete" if is_discrete else None)])
    if not is_discrete:
        tape.attach(made, tape.record(operation, [(0, [(TRUE, tensor)])]))
    if tape.digest:
        content = tape.digest.of([(TRUE, tensor)])
        tape.digest.hold(made, viewed(content) if as_view else content)
    return made


def _index_parts(index: Value) -> list[Value]:
    return index.items if isinstance(index, Sequence) and index.type_name == "tuple" else [index]


def _index_verdict(m: Machine, part: Value) -> Verdict:
    if isinstance(part, (Const, Slice)):
        return "view"
    if isinstance(part, Choice):
        verdicts = {_index_verdict(m, option.now(m)) for option in part.parts()}
        return verdicts.pop() if len(verdicts) == 1 else "may"
    if isinstance(part, TensorValue):
        return "view" if part.rank == 0 and part.family == "int" else "copy"
    if isinstance(part, Unknown):
        if isinstance(part, Foreign):
            return "may"
        if part.plain or (is_scalar_name(part.label) and not part.sources):
            return "view"
        return "copy" if part.sources or is_likely(part) or has_shadow(part) else "may"
    if isinstance(part, Sequence) and part.items and all(isinstance(item, Slice) for item in part.items):
        return "view"
    return "copy" if isinstance(part, (Sequence, Range)) else "may"


def _index_tensors(m: Machine, parts: list[Value]) -> Operand:
    found = [
        (cond, tensor)
        for part in parts
        if _index_verdict(m, part) == "copy"
        for cond, tensor in (operand_of(m, part, differentiable=False) or operands_of(m, part))
    ]
    for _, tensor in found:
        if tensor.base.relation == "argument":
            tensor.base.needs, tensor.base.family, tensor.family = FALSE, "int", "int"
    return found


@tensor_method("__getitem__")
def _get_item(m: Machine, args: Args) -> Value:
    parts = [part.now(m) for part in _index_parts(args.at(1))]
    verdicts = {_index_verdict(m, part) for part in parts}
    source = receiver(m, args)
    if "copy" in verdicts:
        return _gather(m, source, _index_tensors(m, parts))
    view = each_tensor(m, source, lambda tensor: _basic_view(m, tensor, parts))
    return maybe(m, "the index is a number or a slice", view, _gather(m, source, [])) if "may" in verdicts else view


def _basic_view(m: Machine, tensor: TensorValue, parts: list[Value]) -> TensorValue:
    view = tape_of(m).view(tensor, "__getitem__")
    added = sum(isinstance(part, Const) and part.value is None for part in parts)
    narrowing = [part for part in parts if not _keeps_all(part)]
    dropped = sum(not isinstance(part, Slice) for part in narrowing)
    view.rank = None if tensor.rank is None or tensor.rank < dropped else tensor.rank + added - dropped
    view.sizes = indexed_sizes(tensor, parts)
    if narrowing:
        view.expanded = None  # it may have picked one along the expanded dimension
        if view.layout is Layout.DENSE and (len(narrowing) > 1 or narrowing[0] is not parts[0] or _skips(parts[0])):
            view.layout = Layout.SLICED
        elif view.layout is Layout.DENSE and isinstance(narrowing[0], Slice):
            view.extras = {"<rows>": narrowing[0]}
    return view


def _skips(part: Value) -> bool:
    return isinstance(part, Slice) and constant(part.bounds[2], 0) not in (None, 1)


def _keeps_all(part: Value) -> bool:
    return part.constant() == slice(None) if isinstance(part, Slice) else constant(part, 0) in (None, ...)


def _gather(m: Machine, source: Operand, indices: Operand) -> TensorValue:
    tape = tape_of(m)
    made = fresh(m, "__getitem__", source[0][1].family if source else None)
    made.dtype, made.device = dtype_of(m, source), device_of(m, source)
    made.lineage = tape.lineage("__getitem__", links_to(source) + links_to(indices, "discrete"))
    if node := tape.record("__getitem__", [(0, source)]):
        node.holds, node.called_as = node.when, "method"
        tape.save(node, indices, TRUE, "index", 1)
        tape.attach(made, node)
    if tape.digest:
        tape.digest.hold(made, tape.digest.computed("index", [source, indices]))
    return made


@tensor_method("__setitem__")
def _set_item(m: Machine, args: Args) -> Value:
    tape, target = tape_of(m), receiver(m, args)
    parts = [part.now(m) for part in _index_parts(args.at(1))]
    indices, value = _index_tensors(m, parts), operand_of(m, args.at(2))
    if m.assigning is None and target and all(tensor.memory is target[0][1].memory for _, tensor in value) and value:
        return NONE  # the second half of `x[i] += y`, which has been written already
    integral = all(tensor.family in ("int", "bool") for _, tensor in target)
    node = None if integral else tape.record("__setitem__", [(0, target), (2, value)])
    if node and any(part is NONE or not _keeps_all(part) for part in parts):
        node.holds = node.when  # it writes through a view, whose node runs only once
    if node and indices:
        tape.save(node, indices, TRUE, "index", 1)
    action = Action(
        m.here(), "item" if m.assigning else "augmented", "__setitem__", 0, m.assigning and m.assigning.value
    )
    # A basic index may pick one along the expanded dimension.
    action.refuses_overlap = action.overlap_needs_backward = bool(indices)
    content = tape.digest and tape.digest.computed("select", [target, indices, value], [constant(args.at(2))])
    if tape.keeps_lineage:
        given = links_to(value, "discrete" if integral else None) + number_links(m, args.at(2))
        tape.blend(target, "__setitem__", given + links_to(indices, "discrete"))
    tape.write(target, action, node)
    if indices or all(map(_keeps_all, parts)):
        check_overlap(m, "index_put_" if indices else "copy_", target, value)
    elif isinstance(parts[0], Slice) and all(map(_keeps_all, parts[1:])) and (rows := parts[0].constant()):
        check_overlap(m, "copy_", [found for found in target if found[1].layout is Layout.DENSE], value, rows)
    if tape.digest and content:
        tape.digest.write(target, content)
    return NONE


def reshaped(m: Machine, tensor: TensorValue, operation: str, rank: int | None, merges: bool | None) -> Value:
    """Splitting dimensions always gives a view; merging them does if the strides are in order."""
    if merges is None and rank is not None:
        merges = (
            rank <= 2
            if tensor.rank is None and rank <= 2
            else None
            if tensor.rank in (None, rank)
            else rank < (tensor.rank or 0)
        )

    def view() -> TensorValue:
        made = tape_of(m).view(tensor, operation)
        made.rank = rank
        made.layout = Layout.PERMUTED if tensor.layout in (Layout.TRANSPOSED, Layout.CHANNELS_LAST) else tensor.layout
        return made

    def copy() -> TensorValue:
        made = copy_of(m, tensor, operation, as_view=True)
        made.rank = rank
        return made

    if not is_strided(tensor) or merges is False:
        return view()
    merges = merges and tensor.layout is not Layout.CHANNELS_LAST  # its height and width merge in place
    return copy() if merges else maybe(m, f"`{operation}` returns a view", view(), copy())


@tensor_method("reshape")
def reshape(m: Machine, args: Args) -> Value:
    sizes = args.positional[1:]
    whole = args.get(None, "shape") or (sizes[0] if len(sizes) == 1 and not isinstance(sizes[0], Const) else None)
    rank = None if args.spread else rank_given(whole) if whole else len(sizes)
    return each_tensor(m, receiver(m, args), lambda tensor: reshaped(m, tensor, "reshape", rank, None))


@tensor_method("reshape_as")
def _reshape_as(m: Machine, args: Args) -> Value:
    return each_tensor(m, receiver(m, args), lambda tensor: reshaped(m, tensor, "reshape_as", None, None))


@tensor_method("flatten", "ravel")
def flatten(m: Machine, args: Args) -> Value:
    start, end = integer(args.at(1, "start_dim", Const(0))), integer(args.at(2, "end_dim", Const(-1)))

    def flat(tensor: TensorValue) -> Value:
        rank = start + 1 if start is not None and start >= 0 and end == -1 else None
        if rank is None and tensor.rank and start is not None and end is not None:
            rank = tensor.rank - (end % tensor.rank - start % tensor.rank)
        return reshaped(m, tensor, "flatten", rank, None if tensor.layout is Layout.SLICED and start else True)

    return each_tensor(m, receiver(m, args), flat)


@tensor_method("detach")
def detach(m: Machine, args: Args) -> Value:
    return each_tensor(m, receiver(m, args), tape_of(m).detach)


def uncounted_alias(m: Machine, tensor: TensorValue, how: Literal["data", "numpy"]) -> TensorValue:
    alias = tape_of(m).detach(tensor, how, how)
    alias.relation, alias.uncounted, alias.counter = how, how, alias
    return alias


def _set_data(m: Machine, tensor: TensorValue, value: Value) -> None:
    """A saved leaf is kept as itself, so backward reads the new data."""
    given = operand_of(m, value)
    moved = any(other.memory is tensor.memory for _, other in given)
    tensor.sizes = None
    if given:
        tensor.dtype = selected(m.logic, m.path, dtype_of(m, given), tensor.dtype)
        tensor.device = selected(m.logic, m.path, device_of(m, given), tensor.device)
    if tensor.base.leaf and not moved:
        tape_of(m).pour(tensor.base, links_to(given))
        action = Action(m.here(), "library", "data", uncounted="data", unrecorded=True)
        tape_of(m).lay_over(tensor, [])
        tape_of(m).write([(TRUE, tensor)], action)
    tape_of(m).lay_over(tensor, given)


PROPERTIES["data"] = lambda m, tensor: uncounted_alias(m, tensor, "data")
SETTERS["data"] = _set_data


class Array(Foreign):
    """A NumPy array over a tensor's memory. Writing to it moves no version."""

    __slots__ = ("tensor",)
    tensor: TensorValue

    def new_part(self, label: str = "") -> Unknown:
        part = foreign(label)
        part.owner = self
        return part

    def item(self, m: Machine, index: Value) -> Value:
        basic = [_index_verdict(m, part) == "view" for part in _index_parts(index)]
        sliced = any(isinstance(part, Slice) or constant(part) is ... for part in _index_parts(index))
        return self if all(basic) and sliced else self.new_part()

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if value is not self:
            self._write(m, Action(m.here(), "item" if m.assigning else "augmented", "__setitem__", 0))

    def update(self, m: Machine, operator: str, other: Value) -> Value | None:
        self._write(m, Action(m.here(), "augmented", operator + "_", 0))
        return self

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("fill", "sort"):
            return Native(lambda m, args: self._write(m, Action(m.here(), "method", name, 0)))
        is_view = name in ("reshape", "squeeze", "transpose", "ravel")
        return Native(lambda m, args: self) if is_view else self.new_part(name)

    def _write(self, m: Machine, action: Action) -> Value:
        action.uncounted, action.unrecorded = "numpy", True
        tape_of(m).write([(TRUE, self.tensor)], action)
        return NONE


def array_over(m: Machine, tensor: TensorValue) -> Array:
    array = Array("a NumPy array", m.here(), plain=True)
    array.tensor = uncounted_alias(m, tensor, "numpy")
    return taken_out(m, array, "numpy", [link_to(array.tensor)])


@tensor_method("numpy")
def _numpy(m: Machine, args: Args) -> Value:
    if digest := tape_of(m).digest:
        digest.observe(receiver(m, args))
    return each_tensor(m, receiver(m, args), lambda tensor: array_over(m, tensor))


def from_numpy(m: Machine, args: Args) -> Value:
    array = args.at(0)
    if isinstance(array, Array):
        return uncounted_alias(m, array.tensor, "numpy")
    made = fresh(m, "from_numpy")
    made.dtype, made.device = array_dtype(m), CPU
    made.lineage = tape_of(m).lineage("from_numpy", number_links(m, array, "numpy"))
    if isinstance(array, Foreign):
        array.became = array_over(m, made)
    return made
