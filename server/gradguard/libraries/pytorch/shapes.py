"""The little that is known of shapes: rank and layout, which decide what is a view and what a copy."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradguard.autograd.tensors import Expansion, Layout, Operand, Restriction, Tensor
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.conditions import TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence, sequence
from gradguard.interpreter.unknowns import Sample, Unknown, count
from gradguard.interpreter.values import LONG, Const, Native, Series, Slice, Value, constant, integer, is_none
from gradguard.libraries.facts import Result
from gradguard.libraries.pytorch.calls import Call
from gradguard.libraries.pytorch.run import run_of
from gradguard.libraries.pytorch.tensors import TensorValue

Sizes = tuple[int | None, ...]
# Their results keep the order of their input's strides.
_KEEP_LAYOUT = frozenset(
    [
        "add",
        "sub",
        "mul",
        "div",
        "neg",
        "pow",
        "clone",
        "relu",
        "gelu",
        "silu",
        "sigmoid",
        "tanh",
        "exp",
        "dropout",
        "ReLU",
        "GELU",
        "SiLU",
        "Dropout",
    ]
)
_SWAPS = frozenset(["transpose", "swapaxes", "swapdims", "t", "T", "mT", "mH", "H", "adjoint"])
_REORDERS = frozenset(["permute", "movedim", "moveaxis"])
_CHANNEL_MOVES: dict[tuple[object, ...], Layout] = {
    (Layout.DENSE, 0, 3, 1, 2): Layout.CHANNELS_LAST,
    (Layout.CHANNELS_LAST, 0, 2, 3, 1): Layout.DENSE,
}
_RANK_CHANGE = {"unsqueeze": 1, "select": -1, "unbind": -1, "view_as_real": 1, "view_as_complex": -1, "diagonal": -1}
_GAPS = frozenset(
    [
        "chunk",
        "split",
        "tensor_split",
        "unbind",
        "narrow",
        "select",
        "diagonal",
        "unfold",
        "split_with_sizes",
        "real",
        "imag",
    ]
)


def _sizes_made_at(m: Machine, site: Site) -> Unknown:
    """What one line makes, called from one place, is taken to be the same size in each pass of a loop."""
    stack: list[object] = []
    current: Site | None = site
    while current is not None:
        stack.append(current.node)
        current = current.frame.called_from
    return run_of(m).sizes.setdefault(tuple(stack), m.plain())


class Shape(Value):
    """A tensor's sizes, each unknown and always the same."""

    type_name = "tuple"

    def __init__(self, m: Machine, tensor: Tensor | None) -> None:
        self.tensor, self.sizes = tensor, _sizes_made_at(m, tensor.site) if tensor else m.plain()

    @property
    def rank(self) -> int | None:
        return self.tensor.rank if self.tensor else None

    def item(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Slice):
            bounds = index.constant()
            if self.rank is not None:
                return self.known(m).item(m, index)
            start, stop = (bounds.start or 0, bounds.stop) if bounds else (0, None)
            if (start < 0 and (stop or 0) <= 0) or (start >= 0 and stop is not None and 0 <= stop <= 8):
                return Sequence(m, [self.item(m, Const(n)) for n in range(max(start, -8), stop or 0)], "tuple")
            return Shape(m, None)
        at, shown = integer(index), self.tensor.sizes if self.tensor else None
        if shown and at is not None and -len(shown) <= at < len(shown) and shown[at] is not None:
            return Const(shown[at])
        return self.sizes.part(at % self.rank if at is not None and self.rank else index.key()).now(m)

    def known(self, m: Machine) -> Sequence:
        return Sequence(m, [self.item(m, Const(n)) for n in range(self.rank or 0)], "tuple")

    def length(self, m: Machine) -> Value:
        return self.sizes.length(m) if self.rank is None else Const(self.rank)

    def series(self, m: Machine) -> Series:
        if self.rank is not None and m.expected_length in (None, self.rank):
            return self.known(m).series(m)
        return Series(m.assumed_length(), lambda index: self.item(m, Const(index)), assumed=True)

    def unpacked(self, count: int) -> None:
        if self.tensor:
            self.tensor.rank = count

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        if operator == "add":
            return Shape(m, None) if self.rank is None else self.known(m).operate(m, operator, other, reflected)
        return self.sizes.derived(m, (operator, other.key())) if other is not self else None

    def attribute(self, m: Machine, name: str) -> Value:
        return m.plain()

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return int(cls.name == "Size") or super().instance_of(m, cls)


class Pieces(Value):
    """A tuple of tensors whose length is not known. Each is made when it is asked for."""

    type_name = "tuple"

    def __init__(self, m: Machine, make: Callable[[], Value], born: int) -> None:
        self.make, self.born, self.size = make, born, m.plain()
        self.made: dict[object, Value] = {}

    def item(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Slice):
            return Pieces(m, self.make, self.born)
        if index.key() not in self.made:
            piece = self.made[index.key()] = self.make()
            for tensor in piece.parts() if isinstance(piece, Choice) else [piece]:
                if isinstance(tensor, TensorValue):
                    tensor.born = self.born
        return self.made[index.key()]

    def length(self, m: Machine) -> Value:
        return self.size.now(m)

    def series(self, m: Machine) -> Series:
        return Series(m.expected_length or count(m, self.size), lambda index: self.item(m, Const(index)), assumed=True)

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        items = sequence(
            m, [(self.item(m, Const(0)), TRUE, 1), (self.item(m, Const(LONG - 1)), TRUE, LONG - 1)], "tuple"
        )
        return items.operate(m, operator, other, reflected)

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(lambda m, args: m.plain())

    def parts(self) -> Iterable[Value]:
        return list(self.made.values()) or [self.made.setdefault(0, self.make())]


def rank_given(sizes: Value | None) -> int | None:
    """How many sizes a call spells out."""
    if isinstance(sizes, Shape):
        return sizes.rank
    if isinstance(sizes, Sequence) and sizes.exact and sizes.runs is None:
        only_unknown = len(sizes.items) == 1 and not isinstance(sizes.items[0], Const)
        return None if only_unknown or any(isinstance(item, Sequence) for item in sizes.items) else len(sizes.items)
    return None


def sizes_given(sizes: Value | None) -> Sizes | None:
    if rank_given(sizes) is None or not isinstance(sizes, Sequence):
        return None
    return tuple(None if isinstance(it, Sample) or integer(it) == -1 else integer(it) for it in sizes.items)


def _with_one(rank: int | None, sizes: Sizes | None, dim: int | None) -> Sizes | None:
    """With a new dimension of size one."""
    if rank is None or dim is None:
        return None
    before, at = sizes if sizes and len(sizes) == rank else (None,) * rank, dim % (rank + 1)
    return (*before[:at], 1, *before[at:])


def indexed_sizes(tensor: Tensor, parts: list[Value]) -> Sizes | None:
    """Of one row, or of an index that only adds dimensions, such as `[:, None]`."""
    sizes, rank = tensor.sizes, tensor.rank
    if sizes and len(parts) == 1 and type(constant(parts[0])) is int:
        return sizes[1:]
    for dim, part in enumerate(parts):
        if is_none(part) and rank is not None:
            sizes, rank = _with_one(rank, sizes, dim), rank + 1
        elif not (isinstance(part, Slice) and part.constant() == slice(None)):
            return None
    return sizes


def describe_result(made: Tensor, call: Call, result: Result) -> None:
    if result.keeps_rank:
        first = next(iter(call.operands.values()), None) or call.operand("input")
        ranks = [tensor.rank for operand in call.operands.values() for _, tensor in operand]
        if len(first) == 1:
            own = first[0][1].rank
            # Of two operands, the one of unknown rank is rarely the larger if the other has three dimensions.
            top = max((rank for rank in ranks if rank is not None), default=None)
            made.rank = top if None not in ranks or (own is not None and own >= 3) else None
            if (
                made.operation in _KEEP_LAYOUT
                and first[0][1].layout is not Layout.SLICED
                and "memory_format" not in call.values
            ):
                made.layout = first[0][1].layout
            if made.operation in _KEEP_LAYOUT and all(
                t.sizes == first[0][1].sizes for it in call.operands.values() for _, t in it
            ):
                made.sizes = first[0][1].sizes
    elif "size" in call.values and call.signature.variadic == "size" and not call.spread:
        made.rank, made.sizes = rank_given(call.values["size"]), sizes_given(call.values["size"])
    elif made.operation in ("sum", "mean", "norm", "max", "min", "argmax") and len(call.values) == 1:
        made.rank = 0
    if result.column_major:
        made.layout = Layout.TRANSPOSED
    if made.operation.endswith("2d") and call.layer:
        made.rank = 4
    wanted = constant(call.values.get("memory_format"), "preserve_format")
    inherits = result.keeps_rank and any(
        t.layout is Layout.CHANNELS_LAST for it in call.operands.values() for _, t in it
    )
    if inherits if wanted == "preserve_format" else wanted.startswith("channels_last"):
        made.layout = Layout.CHANNELS_LAST
    if (
        result.keeps_rank
        and constant(call.values.get("keepdim")) is True
        and integer(call.values.get("dim")) is not None
    ):
        made.sizes = _with_one(made.rank and made.rank - 1, None, integer(call.values["dim"]))


def lay_out_like(made: TensorValue, query: Operand) -> None:
    """Fused attention's result lies as its query does: where that is permuted, with heads and positions swapped."""
    if any(tensor.layout is Layout.PERMUTED for _, tensor in query):
        made.layout, made.extras = Layout.PERMUTED, {"<swapped>": Const((1, 2))}


def _swap(view: TensorValue, dims: tuple[int, ...]) -> None:
    """Swapping the same two dimensions again gives the order back."""
    before = constant((getattr(view.parent, "extras", None) or {}).get("<swapped>"))
    if before == dims:
        view.layout = Layout.DENSE
    elif view.parent and view.parent.layout is Layout.DENSE:
        view.extras = {"<swapped>": Const(dims)}


def describe_view(m: Machine, view: TensorValue, call: Call, result: Result) -> TensorValue:
    name, rank = view.operation, view.rank
    sizes = call.values.get(call.signature.variadic or "")
    if name in _SWAPS:
        dims = {integer(value) for slot, value in call.values.items() if slot != "input"}
        last_two = (
            not dims
            or dims == {-1, -2}
            or (rank is not None and {(d or 0) % (rank or 1) for d in dims} == {rank - 2, rank - 1})
        )
        back = {Layout.TRANSPOSED: Layout.DENSE, Layout.PERMUTED: Layout.PERMUTED}
        view.layout = back.get(view.layout, Layout.TRANSPOSED) if last_two else Layout.PERMUTED
        view.rank = 2 if name == "t" else rank
        if not last_two and None not in dims:
            _swap(view, tuple(sorted((dim or 0) % rank if rank else dim or 0 for dim in dims)))
    elif name in _REORDERS:
        view.layout, view.rank = Layout.PERMUTED, rank_given(sizes) or rank
        order = [integer(dim) for dim in sizes.parts()] if sizes and name == "permute" else []
        moved = tuple(place for place, dim in enumerate(order) if dim != place)
        if len(moved) == 2 and view.parent and view.parent.layout is Layout.DENSE and moved[0] == len(order) - 2:
            view.layout = Layout.TRANSPOSED
        elif len(moved) == 2:
            _swap(view, moved)
        elif view.parent and (view.parent.layout, *order) in _CHANNEL_MOVES:
            view.layout = _CHANNEL_MOVES[(view.parent.layout, *order)]
    elif name in _RANK_CHANGE:
        view.rank = None if rank is None else max(rank + _RANK_CHANGE[name], 0)
        if name == "unbind" and view.parent and view.parent.sizes:
            view.sizes = view.parent.sizes[1:] if _along_rows(call) else None
        if name == "unsqueeze" and view.parent:
            view.sizes = _with_one(rank, view.parent.sizes, integer(call.values.get("dim")))
    elif name.endswith("_as"):
        other = call.operand("other", differentiable=False)
        view.rank, view.sizes = (other[0][1].rank, other[0][1].sizes) if other else (None, None)
    elif not result.keeps_rank:
        view.rank, view.sizes = (None, None) if call.spread else (rank_given(sizes), sizes_given(sizes))
    if (
        name in _GAPS
        and view.layout is Layout.DENSE
        and not (name in ("chunk", "split", "unbind") and _along_rows(call))
    ):
        view.layout = Layout.SLICED
    if result.alias == "multi-view" and view.restriction is None:
        view.restriction = Restriction("multi-view", view.site, view)
    if result.alias == "expand":
        if (grows := _grows(view, sizes or call.values.get("size"))) is not False:
            view.expanded = Expansion(view.site, shown=bool(grows))
    elif name in ("select", "unbind"):
        view.expanded = None  # it may have picked one along the expanded dimension
    return view


def _grows(view: Tensor, given: Value | None) -> bool | None:
    """Whether an expansion takes some dimension from one to more. None if the code does not show it."""
    after = (
        tuple(
            -1 if integer(it) == -1 else size for it, size in zip(given.parts(), sizes_given(given) or (), strict=False)
        )
        if given
        else view.sizes
    )
    parent = view.parent
    if not after or parent is None:
        return None
    known = parent.sizes or (None,) * (len(after) if parent.rank is None else parent.rank)
    pairs = [(old, new) for old, new in zip(((1,) * len(after) + known)[-len(after) :], after, strict=True)]
    open_pairs = [(old, new) for old, new in pairs if new not in (-1, 1) and (old or 1) == 1]
    return any(old == 1 and new for old, new in open_pairs) or (None if open_pairs else False)


def _along_rows(call: Call) -> bool:
    return integer(call.value("dim")) == 0
