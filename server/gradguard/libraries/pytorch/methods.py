"""The rest of what a tensor answers: the table's methods, operators, and its autograd state."""

from __future__ import annotations

from gradguard.autograd.ledger import Clearing, Reading, held_now
from gradguard.autograd.lineage import link_to
from gradguard.autograd.tensors import Layout
from gradguard.interpreter.choices import Choice, boolean, choose, either_value
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.operators import COMPARISONS
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, YES, Args, Bound, Const, Method, Value, is_none
from gradguard.libraries import table
from gradguard.libraries.priors import is_scalar_name
from gradguard.libraries.pytorch.aliasing import receiver
from gradguard.libraries.pytorch.devices import device_value, is_on
from gradguard.libraries.pytorch.dtypes import NOT_SHOWN, dtype_value
from gradguard.libraries.pytorch.lineages import arithmetic
from gradguard.libraries.pytorch.operations import call_named, native
from gradguard.libraries.pytorch.run import run_of, shared_answer, tape_of
from gradguard.libraries.pytorch.shapes import Shape
from gradguard.libraries.pytorch.tensors import (
    METHODS,
    PROPERTIES,
    SETTERS,
    TENSOR,
    Input,
    TensorValue,
    each_tensor,
    has_shadow,
    is_likely,
    operand_of,
    presumed,
    promote,
    source,
    tensor_method,
)
from gradguard.libraries.shelves import first_argument, foreign, plain_result


def _from_table(name: str) -> Method:
    def run(m: Machine, args: Args) -> Value:
        operation = native(f"Tensor.{name}")
        assert operation is not None
        return operation.call(m, args)

    return Method(run)


def shape_of(m: Machine, tensor: TensorValue) -> Value:
    if tensor.extras is None:
        tensor.extras = {}
    if "<shape>" not in tensor.extras:
        tensor.extras["<shape>"] = Shape(m, tensor)
    return tensor.extras["<shape>"]


def _is_cuda(m: Machine, tensor: TensorValue) -> Value:
    unseen = is_on(m, tensor.device, None)
    answer = unseen and m.logic.both(unseen, shared_answer(m, "branch", "the tensors are on a GPU"))
    return boolean(m, m.logic.either(is_on(m, tensor.device, "cuda"), answer))


def _grad(m: Machine, tensor: TensorValue) -> Value:
    if tensor.grad is None:
        tensor.grad = source(m, "grad", "float", tensor.rank)
        tensor.grad.inference, tensor.grad.dtype, tensor.grad.device = FALSE, tensor.dtype, tensor.device
    assert isinstance(tensor.grad, TensorValue)
    _note_reading(m, tensor, is_set=False)
    # With no backward in view, the caller ran it.
    return (
        either_value(m, tensor.has_grad, tensor.grad, NONE)
        if tape_of(m).backwards and (tensor.leaf or tensor.is_parameter)
        else tensor.grad
    )


def _set_grad(m: Machine, tensor: TensorValue, value: Value) -> None:
    given = (
        value.holds(m, lambda option: int(not is_none(option)))
        if isinstance(value, Choice)
        else int(not is_none(value))
    )
    tensor.has_grad, tensor.grad = m.logic.select(m.path, given, tensor.has_grad), None
    if isinstance(value, TensorValue) and m.logic.implies(tensor.has_grad, m.path):
        tensor.grad = value
    if given:
        _note_reading(m, tensor, is_set=True)
    else:
        tape_of(m).ledger.clearings.append(Clearing(m.here(), frozenset([tensor])))


def _note_reading(m: Machine, tensor: TensorValue, is_set: bool) -> None:
    tape = tape_of(m)
    if tape.keeps_lineage:
        tape.ledger.readings.append(Reading(m.here(), held_now([(TRUE, tensor)])[0], tensor.grad, is_set))


def _set_requires_grad(m: Machine, tensor: TensorValue, value: Value) -> None:
    tape_of(m).require_grad(tensor, value.truth(m))


PROPERTIES.update(
    shape=shape_of,
    ndim=lambda m, tensor: shape_of(m, tensor).length(m),
    dtype=lambda m, tensor: dtype_value(m, tensor.dtype, tensor.family),
    device=lambda m, tensor: device_value(m, tensor.device),
    is_cuda=_is_cuda,
    requires_grad=lambda m, tensor: boolean(m, m.undecided() if tensor.lost else tensor.base.needs),
    is_leaf=lambda m, tensor: boolean(m, m.logic.either(tensor.leaf, m.logic.negate(tensor.base.needs))),
    grad_fn=lambda m, tensor: either_value(m, m.logic.without(tensor.base.needs, tensor.leaf), m.plain(), NONE),
    layout=lambda m, tensor: Const("strided"),
    grad=_grad,
    __class__=lambda m, tensor: TENSOR,
)
for _name in ("is_sparse", "is_nested", "is_meta", "is_quantized", "is_mkldnn", "is_mps", "is_xla"):
    PROPERTIES[_name] = lambda m, tensor: Const(False)
for _name in ("T", "mT", "H", "mH", "real", "imag"):
    PROPERTIES[_name] = lambda m, tensor, name=_name: call_named(m, f"Tensor.{name}", tensor)  # type: ignore[misc]
SETTERS.update(grad=_set_grad, requires_grad=_set_requires_grad)
tensor_method("record_stream")(lambda m, args: foreign())
tensor_method("share_memory_", "refine_names", "as_subclass")(first_argument)
tensor_method("data_ptr", "get_device", "element_size", "untyped_storage", "storage")(plain_result)
tensor_method("dim", "ndimension")(
    lambda m, args: each_tensor(m, receiver(m, args), lambda t: shape_of(m, t).length(m))
)
tensor_method("is_inference")(lambda m, args: each_tensor(m, receiver(m, args), lambda t: boolean(m, t.inference)))
tensor_method("new")(lambda m, args: call_named(m, "Tensor.new_empty", args.at(0), m.plain()))


@tensor_method("retain_grad")
def _retain_grad(m: Machine, args: Args) -> Value:
    tape_of(m).ledger.retained.update(tensor for _, tensor in receiver(m, args))
    return foreign()


@tensor_method("size")
def _size(m: Machine, args: Args) -> Value:
    shape, dim = joint_shape(m, args.at(0)), args.get(1, "dim")
    return shape.item(m, dim) if dim else shape


def joint_shape(m: Machine, value: Value) -> Value:
    """The options of one variable nearly always agree in shape."""
    operand = operand_of(m, value, certain=True)
    ranks = {tensor.rank for _, tensor in operand}
    first = operand[0][1] if operand else None
    return shape_of(m, first) if len(ranks) == 1 and isinstance(first, TensorValue) else Shape(m, None)


@tensor_method("is_contiguous")
def _is_contiguous(m: Machine, args: Args) -> Value:
    return each_tensor(m, receiver(m, args), lambda t: YES if t.layout is Layout.DENSE else boolean(m, m.undecided()))


@tensor_method("is_floating_point")
def is_floating_point(m: Machine, args: Args) -> Value:
    return each_tensor(m, receiver(m, args), lambda tensor: NOT_SHOWN[tensor.family].attribute(m, "is_floating_point"))


@tensor_method("requires_grad_")
def _requires_grad(m: Machine, args: Args) -> Value:
    tensor = each_tensor(m, receiver(m, args), lambda tensor: tensor)
    tensor.set_attribute(m, "requires_grad", args.at(1, "requires_grad", YES))
    return tensor


@tensor_method("detach_")
def _detach_in_place(m: Machine, args: Args) -> Value:
    for cond, tensor in receiver(m, args):
        elsewhere = m.logic.negate(m.logic.both(cond, m.path))
        base = tensor.base
        tensor.lineage = tape_of(m).lineage("detach_", [link_to(tensor, cut="detach")])
        tensor.base, tensor.node, tensor.restriction = tensor, base.node, None
        tensor.needs, tensor.leaf = m.logic.both(base.needs, elsewhere), m.logic.both(base.leaf, elsewhere)
    return args.at(0)


@tensor_method("__deepcopy__")
def _deep_copy(m: Machine, args: Args) -> Value:
    def copied(tensor: TensorValue) -> Value:
        made = source(m, tensor.operation, tensor.family, tensor.rank)
        made.is_parameter, made.relation = tensor.is_parameter, tensor.origin().relation
        made.dtype, made.device = tensor.dtype, tensor.device
        made.lineage = made.lineage if tensor.base.lineage else None
        if tensor.leaf:
            tape_of(m).require_grad(made, tensor.leaf)
        return made

    return each_tensor(m, receiver(m, args), copied)


for _name in table.tensor_method_names() - METHODS.keys() - PROPERTIES.keys():
    METHODS[_name] = _from_table(_name)


def joint_attribute(m: Machine, choice: Choice, name: str) -> Value | None:
    """One operation on a choice of tensors gives one tensor, which keeps choices from multiplying."""
    live = [option.now(m) for option in choice.parts() if not is_none(option)]
    tensors = [option for option in live if isinstance(option, TensorValue)]
    if not tensors or not all(isinstance(o, TensorValue) or (isinstance(o, Unknown) and not o.plain) for o in live):
        return None
    if name == "shape":
        return joint_shape(m, choice)
    if name not in METHODS:
        return None
    operand_of(m, choice, certain=True)
    return Bound(METHODS[name], choice)


def _standing(m: Machine, value: Value | None) -> int:
    """2 for a tensor, 1 for an unknown that would carry gradients if it were one."""
    if isinstance(value, TensorValue):
        return 2
    if isinstance(value, Choice):
        return max(_standing(m, option.now(m)) for option in value.parts())
    if isinstance(value, Unknown) and not value.plain:
        return (
            2 if is_likely(value) else int(_may_hold_graph(m, value) or has_shadow(value) or isinstance(value, Input))
        )
    return 0


def _may_hold_graph(m: Machine, value: Unknown) -> bool:
    """Before a write is called safe, whatever was lost may be a tensor."""
    is_lost = not (value.plain or isinstance(value, Input) or is_scalar_name(value.label))
    return bool(value.sources) or (is_lost and run_of(m).is_cautious)


def operate(m: Machine, operator: str, left: Value, right: Value | None) -> Value | None:
    own, other = _standing(m, left), _standing(m, right)
    if own < 2 and other < 2:
        sourced = [side for side in (left, right) if isinstance(side, Unknown) and _may_hold_graph(m, side)]
        if operator in COMPARISONS:
            return None
        if number := arithmetic(m, operator, left, right):
            return number
        if not sourced:
            # The sum of two arguments is as much a tensor as they are.
            both = all(
                isinstance(side, Input) and side.site and not is_scalar_name(side.label) for side in (left, right)
            )
            return left.new_part() if both and isinstance(left, Input) else None
    if any(
        side is not None and side.type_name in ("list", "tuple", "str", "NoneType", "dict") for side in (left, right)
    ):
        return None
    if right is None:
        result = call_named(m, f"Tensor.__{operator}__", left)
    elif own == 2 or (own and other < 2) or operand_of(m, left):
        result = call_named(m, f"Tensor.__{operator}__", _as_tensor(m, left), right)
    else:
        mirrored = f"__{COMPARISONS[operator]}__" if operator in COMPARISONS else f"__r{operator}__"
        result = call_named(m, f"Tensor.{mirrored}", _as_tensor(m, right), left)
    if own < 2 and other < 2:
        return presumed(m, result, sourced[0]) if isinstance(result, TensorValue) else None
    return result


def _as_tensor(m: Machine, value: Value) -> Value:
    """An operand of an operator may be a number, so using it there proves nothing about an unknown."""
    return choose(m, list(operand_of(m, value))) if isinstance(value, Unknown) else value  # type: ignore[arg-type]


def update(m: Machine, operator: str, left: Value, right: Value) -> Value | None:
    if isinstance(left, Unknown) and not left.plain:
        if not is_likely(left) or right.type_name in ("list", "tuple", "str"):
            run_of(m).note_lost_write(m.here(), left)
            return None
        left = promote(m, left)
    all_tensors = isinstance(left, Choice) and all(isinstance(option.now(m), TensorValue) for option in left.parts())
    if not (isinstance(left, TensorValue) or all_tensors) or not table.operation(f"Tensor.__i{operator}__"):
        return None
    call_named(m, f"Tensor.__i{operator}__", left, right)
    return left
