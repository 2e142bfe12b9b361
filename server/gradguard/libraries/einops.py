"""einops, which is a reshape, a permutation and a reshape."""

from __future__ import annotations

import re

from gradguard.autograd.tensors import Expansion, Layout
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, tuple_of
from gradguard.interpreter.values import Args, Const, Value, constant
from gradguard.libraries.pytorch.aliasing import copy_of
from gradguard.libraries.pytorch.modules import MODULE, module_method
from gradguard.libraries.pytorch.operations import call_named, maybe
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.shapes import Pieces
from gradguard.libraries.pytorch.tensors import TensorValue, each_tensor, is_strided, operand_of
from gradguard.libraries.shelves import Shelf

EINOPS = Shelf("einops")
EINOPS.add(EINOPS, "einops", "layers", "torch")
_GROUP = re.compile(r"\(([^)]*)\)|([^\s()]+)")


def _sides(pattern: Value) -> tuple[list[list[str]], list[list[str]]] | None:
    """Each side's dimensions, each as the axes that it is made of."""
    text = constant(pattern)
    if not isinstance(text, str) or text.count("->") != 1:
        return None
    before, after = (
        [[a for a in (x or y).split() if a != "1"] for x, y in _GROUP.findall(side)] for side in text.split("->")
    )
    return before, after


def _input(m: Machine, args: Args) -> Value:
    value = args.at(0, "tensor")
    return call_named(m, "torch.stack", value) if isinstance(value, Sequence) else value


@EINOPS.function("rearrange", "repeat")
def _rearrange(m: Machine, args: Args) -> Value:
    sides = _sides(args.at(1, "pattern"))
    operand = operand_of(m, _input(m, args), certain=True)
    if sides is None:
        return each_tensor(
            m,
            operand,
            lambda t: maybe(
                m, "`rearrange` returns a view", tape_of(m).view(t, "rearrange"), copy_of(m, t, "rearrange")
            ),
        )
    return each_tensor(m, operand, lambda tensor: _rearranged(m, tensor, *sides))


def _rearranged(m: Machine, tensor: TensorValue, before: list[list[str]], after: list[list[str]]) -> Value:
    old, new = [axis for group in before for axis in group], [axis for group in after for axis in group]
    rank = None if "..." in new else len(after)
    merged = [group for group in after if len(group) > 1 and group not in before]
    in_order = all(" ".join(group) in " ".join(old) and set(group) <= set(old) for group in merged)
    if not in_order or (merged and is_strided(tensor) and tensor.layout is not Layout.SLICED):
        made = copy_of(m, tensor, "rearrange", as_view=True)
    else:
        made = tape_of(m).view(tensor, "rearrange")
        if [axis for axis in new if axis in old] != old:
            made.layout = Layout.PERMUTED
        if set(new) - set(old):
            made.expanded = Expansion(made.site)
    made.rank = rank
    return made


@EINOPS.function("reduce")
def _reduce(m: Machine, args: Args) -> Value:
    name = {"mean": "mean", "sum": "sum", "max": "amax", "min": "amin", "prod": "prod"}.get(
        constant(args.at(2, "reduction"))
    )
    return call_named(m, f"torch.{name or 'sum'}", _input(m, args), Const(0))


@EINOPS.function("einsum")
def _einsum(m: Machine, args: Args) -> Value:
    return call_named(m, "torch.einsum", *args.positional[-1:], *args.positional[:-1])


@EINOPS.function("pack")
def _pack(m: Machine, args: Args) -> Value:
    return tuple_of(m, call_named(m, "torch.cat", args.at(0, "tensors")), m.plain())


@EINOPS.function("unpack")
def _unpack(m: Machine, args: Args) -> Value:
    operand, tape = operand_of(m, args.at(0, "tensor"), certain=True), tape_of(m)

    def part(tensor: TensorValue) -> Value:
        view = tape.view(tensor, "unpack")
        view.layout, view.rank = Layout.SLICED, None
        return view

    return Pieces(m, lambda: each_tensor(m, operand, part), tape.clock)


for _name, _function in (("Rearrange", "rearrange"), ("Reduce", "reduce")):
    _layer = EINOPS.add(Class(_name, [MODULE], {"<function>": EINOPS.members[_function]}), _name)

    @module_method("__init__", cls=_layer)
    def _initialise(m: Machine, layer: Instance, args: Args) -> None:
        layer.attributes.update(pattern=args.at(0, "pattern"), reduction=args.at(1, "reduction"))

    @module_method("forward", cls=_layer)
    def _forward(m: Machine, layer: Instance, args: Args) -> Value:
        settings = [layer.attribute(m, name) for name in ("pattern", "reduction")]
        return layer.attribute(m, "<function>").call(m, Args([args.at(0), *settings]))
