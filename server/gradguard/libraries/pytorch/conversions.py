"""`to` and its kin, which return their input if it has the dtype, the device and the layout already."""

from __future__ import annotations

from dataclasses import dataclass

from gradguard.autograd.cases import UNSEEN, Cases, always, among, selected
from gradguard.autograd.tensors import Layout, Operand, Tensor
from gradguard.interpreter.choices import Choice, either_value, options_of
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Value, constant, integer, is_none
from gradguard.libraries import priors
from gradguard.libraries.pytorch.aliasing import copy_of, receiver
from gradguard.libraries.pytorch.devices import CUDA, UnseenDevice, device_given, device_of, kind_of, runs_on
from gradguard.libraries.pytorch.dtypes import DTYPES, USUAL, DType, dtype_given, dtype_of, family_of
from gradguard.libraries.pytorch.modules import descendants, is_state, members, module_method
from gradguard.libraries.pytorch.run import CPU, run_of, shared_answer, tape_of
from gradguard.libraries.pytorch.tensors import (
    TensorValue,
    each_tensor,
    is_likely,
    is_strided,
    operand_of,
    tensor_method,
)

MEMORY_FORMATS = {"contiguous_format": Layout.DENSE, "preserve_format": None}
MEMORY_FORMATS |= dict.fromkeys(("channels_last", "channels_last_3d"), Layout.CHANNELS_LAST)
# The classes such as `torch.FloatTensor`, and the methods such as `float`.
TYPED = {"Half": "half", "BFloat16": "bfloat16", "Float": "float", "Double": "double", "Bool": "bool"}
TYPED |= {"Byte": "uint8", "Char": "int8", "Short": "short", "Int": "int", "Long": "long"}


@dataclass
class Target:
    """What a conversion asks for. None leaves it as it is."""

    dtype: Cases | None = None
    family: str | None = None
    device: Cases | None = None
    layout: Layout | None = None
    copies: Cond = FALSE
    follows: bool = False  # the device is another tensor's

    def like(self, m: Machine, operand: Operand) -> None:
        families = {tensor.family for _, tensor in operand}
        self.dtype, self.family = dtype_of(m, operand), families.pop() if len(families) == 1 else None
        self.device, self.follows = device_of(m, operand), True


def target_of(m: Machine, args: Args) -> Target:
    """From the arguments of `to`, after its receiver."""
    target = Target()
    for keyword, value in [*((None, value) for value in args.positional), *args.keywords.items()]:
        value = value.now(m)
        first = next((option.now(m) for _, option in options_of(value) if not is_none(option)), None)
        if first is None or keyword == "non_blocking" or (isinstance(constant(first), bool) and keyword is None):
            continue
        if keyword == "copy":
            target.copies = value.truth(m)
        elif keyword == "memory_format":
            target.layout = MEMORY_FORMATS.get(constant(first))
        elif isinstance(first, TensorValue) or is_likely(first):
            target.like(m, operand_of(m, value, differentiable=False))
        elif (
            keyword == "dtype"
            or isinstance(first, DType)
            or (isinstance(first, Unknown) and priors.is_dtype(first.label))
        ):
            target.dtype, target.family = dtype_given(m, value), family_of(value)
        else:
            target.device, target.follows = device_given(m, value, UNSEEN), isinstance(first, UnseenDevice)
    if args.spread is not None:
        target.device = target.device or UNSEEN
    return target


def converted(m: Machine, tensor: TensorValue, operation: str, target: Target) -> Value:
    logic = m.logic
    same = logic.negate(target.copies)
    for own, wanted, agree in ((tensor.dtype, target.dtype, _same_dtype), (tensor.device, target.device, _same_device)):
        if same and wanted is not None:
            holds = FALSE
            for cond, a, b in [(logic.both(first, second), a, b) for first, a in own for second, b in wanted]:
                holds = logic.either(holds, cond and logic.both(cond, agree(m, tensor, target, a, b)))
            same = logic.both(same, holds)
    if same and target.layout is not None:
        same = logic.both(same, _is_laid_out(m, tensor, target.layout, exactly=operation == "contiguous"))
    if (same := tape_of(m).simplified(same)) == TRUE:
        return tensor
    made = copy_of(m, tensor, operation, target.family)
    made.dtype, made.device, made.sizes = target.dtype or tensor.dtype, target.device or tensor.device, tensor.sizes
    made.layout = target.layout or (Layout.DENSE if tensor.layout is Layout.SLICED else tensor.layout)
    return either_value(m, same, tensor, made)


def _same_dtype(m: Machine, tensor: Tensor, target: Target, own: str | None, wanted: str | None) -> Cond:
    family = tensor.family or ("float" if tensor.base.needs else None)
    if family and target.family and family != target.family:
        return FALSE
    if family and ((own and wanted) or family == target.family == "bool"):
        return int(own == wanted or family == "bool")
    name = own or wanted
    if family is None or name not in (None, USUAL[family]) or (target.family is None and family != "float"):
        return shared_answer(m, "may", f"the tensor is {wanted or 'of that dtype'} already")
    if name is None and not run_of(m).is_script:
        return TRUE  # whatever dtype a caller picks, a model's tensors share it
    return shared_answer(m, "likely", f"the tensor is {USUAL[family]}, so that converting it makes no copy")


def _same_device(m: Machine, tensor: Tensor, target: Target, own: str | None, wanted: str | None) -> Cond:
    """A tensor that a model made, or was handed, is on the model's device; data may be anywhere."""
    is_input = tensor.base.leaf and tensor.origin().relation != "parameter"
    origin = tensor.origin()
    is_models = not is_input and bool(origin.needs or origin.relation != "result")
    setting = run_of(m).device
    own, wanted = own or (setting if is_models else None), wanted or setting
    if own and wanted:
        return int(kind_of(own) == kind_of(wanted) and (own == wanted or ":" not in own or ":" not in wanted))
    if own is None and wanted is None and (is_models or target.follows):
        return TRUE
    if is_models and kind_of(own or wanted) == "cuda":
        return runs_on(m, "cuda")
    return shared_answer(m, "may", f"the tensor is on {'the CPU' if wanted == 'cpu' else 'that device'} already")


def _is_laid_out(m: Machine, tensor: Tensor, layout: Layout, exactly: bool) -> Cond:
    """`to` asks only which format the strides resemble. With one channel, or one pixel, the formats are the same."""
    if Layout.CHANNELS_LAST not in (tensor.layout, layout):
        return int(not exactly or not is_strided(tensor))
    if tensor.layout is layout:
        return shared_answer(m, "likely", "the operations on a channels-last tensor keep that format")
    return (
        FALSE if layout is Layout.CHANNELS_LAST else shared_answer(m, "may", "the channels-last tensor is contiguous")
    )


def convert(m: Machine, args: Args, operation: str, target: Target) -> Value:
    return each_tensor(m, receiver(m, args), lambda tensor: converted(m, tensor, operation, target))


@tensor_method("to", "type_as")
def _to(m: Machine, args: Args) -> Value:
    return convert(m, args, "to", target_of(m, args.after(1)))


@tensor_method("contiguous")
def _contiguous(m: Machine, args: Args) -> Value:
    layout = MEMORY_FORMATS.get(constant(args.get(None, "memory_format"))) or Layout.DENSE
    return convert(m, args, "contiguous", Target(layout=layout))


def typed_target(m: Machine, kind: Value) -> Target:
    """From a dtype, a class such as `torch.cuda.FloatTensor`, or the name of one."""
    if isinstance(kind, Choice):
        targets = [(cond, typed_target(m, option.now(m))) for cond, option in kind.options]
        families = {target.family for _, target in targets}
        return Target(
            among(m.logic, [(cond, target.dtype or UNSEEN) for cond, target in targets]),
            families.pop() if len(families) == 1 else None,
            among(m.logic, [(c, target.device or UNSEEN) for c, target in targets]) if targets[0][1].device else None,
        )
    name = constant(kind.members.get("<name>") if isinstance(kind, Class) else kind)
    if isinstance(name, str) and (alias := TYPED.get(name.rpartition(".")[2].removesuffix("Tensor"))):
        return Target(always(DTYPES[alias].name), DTYPES[alias].family, CUDA if ".cuda." in name else CPU)
    return Target(dtype_given(m, kind), family_of(kind))


@tensor_method("type")
def _type(m: Machine, args: Args) -> Value:
    kind = args.get(1, "dtype")
    return convert(m, args, "to", typed_target(m, kind.now(m))) if kind else m.plain()


def _named_target(name: str, args: Args) -> Target:
    if dtype := DTYPES.get({"byte": "uint8", "char": "int8"}.get(name, name)):
        return Target(always(dtype.name), dtype.family)
    index = integer(args.get(0, "device")) if name == "cuda" else None
    return Target(device=always(name if index is None else f"{name}:{index}"))


def _tensor_cast(name: str) -> None:
    tensor_method(name)(lambda m, args: convert(m, args, name, _named_target(name, args.after(1))))


for _name in (*TYPED.values(), "byte", "char", "cfloat", "cdouble", "cpu", "cuda", "xpu"):
    if _name not in ("uint8", "int8"):
        _tensor_cast(_name)
tensor_method("pin_memory")(lambda m, args: convert(m, args, "pin_memory", Target(copies=TRUE)))


def move_module(m: Machine, module: Instance, target: Target) -> Value:
    """Its parameters stay the same objects, and only the floating ones change dtype."""
    logic = m.logic
    for _, owner, outer in descendants(m, module):
        assert isinstance(owner, Instance)
        # Where the module does not exist, its dtype does not matter.
        here = TRUE if logic.implies(owner.born, m.path) else logic.both(outer, m.path)
        for _, tensor, _ in members(m, owner):
            if isinstance(tensor, TensorValue) and is_state(tensor):
                tensor.device = selected(logic, here, target.device or tensor.device, tensor.device)
                if target.dtype and tensor.family == "float":
                    tensor.dtype = selected(logic, here, target.dtype, tensor.dtype)
                if target.layout and (tensor.rank or 0) >= 4:
                    tensor.layout = target.layout
    return module


module_method("to", "to_empty")(lambda m, module, args: move_module(m, module, target_of(m, args)))
module_method("type")(lambda m, module, args: move_module(m, module, typed_target(m, args.at(0, "dst_type").now(m))))
for _name in ("cuda", "cpu", "xpu", "float", "double", "half", "bfloat16"):
    module_method(_name)(
        lambda m, module, args, name=_name: move_module(m, module, _named_target(name, args))  # type: ignore[misc]
    )
