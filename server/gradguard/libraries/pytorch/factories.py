"""Tensors made from data: `torch.tensor`, `torch.as_tensor`, and the classes such as `torch.FloatTensor`."""

from __future__ import annotations

from gradguard.autograd.cases import UNSEEN, selected
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Value
from gradguard.libraries.pytorch.conversions import Target, convert, target_of, typed_target
from gradguard.libraries.pytorch.devices import device_given
from gradguard.libraries.pytorch.dtypes import FAMILIES, array_dtype, dtype_given, usual_dtype
from gradguard.libraries.pytorch.lineages import number_links
from gradguard.libraries.pytorch.run import CPU, run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, each_tensor, fresh, operand_of
from gradguard.libraries.shelves import Foreign


def _literal_family(data: Value) -> str | None:
    """Of a number, or of nested lists of them."""
    if isinstance(data, Const):
        return data.type_name if data.type_name in FAMILIES else None
    families = [_literal_family(item) for item in data.items] if isinstance(data, Sequence) else []
    return max(families, key=FAMILIES.index, default=None)


def _made_from(m: Machine, args: Args, name: str, target: Target) -> Value:
    """It copies the data and drops the graph."""
    data, like = args.at(0, "data").now(m), Target()
    if isinstance(data, TensorValue):
        like.like(m, operand_of(m, data))
    elif family := _literal_family(data):
        like.dtype, like.family = usual_dtype(m, family), family
    elif isinstance(data, Foreign) and not target.dtype:
        like.dtype = array_dtype(m)
    made = fresh(m, name, target.family if target.dtype else like.family)
    made.dtype = target.dtype or like.dtype or UNSEEN
    made.device = target.device or like.device or (UNSEEN if _may_be_tensor(data) else run_of(m).default_device)
    made.rank = 0 if isinstance(data, Const) and name != "Tensor" else None
    if not (name != "tensor" and _may_be_tensor(data)):  # the others may hand a tensor on, with its graph
        made.lineage = tape_of(m).lineage(name, number_links(m, data, "copy"))
    if wanted := args.get(None, "requires_grad"):
        made.family = made.family or ("float" if wanted.truth(m) else None)
        tape_of(m).require_grad(made, wanted.truth(m))
    return made


def _may_be_tensor(data: Value) -> bool:
    return isinstance(data, Unknown) and not data.plain


def _asked_for(m: Machine, args: Args) -> Target:
    settings = {"dtype": args.at(1, "dtype"), "device": args.at(2, "device"), "copy": args.at(None, "copy")}
    return target_of(m, Args([], settings))


def tensor(m: Machine, args: Args) -> Value:
    return _made_from(m, args, "tensor", _asked_for(m, args))


def as_tensor(m: Machine, args: Args) -> Value:
    data = args.at(0, "data")
    if not isinstance(data, Unknown) and operand_of(m, data):
        return convert(m, Args([data]), "to", _asked_for(m, args))
    return _made_from(m, args, "as_tensor", _asked_for(m, args))


def legacy_tensor(m: Machine, cls: Class, args: Args) -> Value:
    """Handed a tensor, these classes give a view of it."""
    data, run = args.at(0), run_of(m)
    if not isinstance(data, Unknown) and (operand := operand_of(m, data)):
        return each_tensor(m, operand, lambda tensor: tape_of(m).view(tensor, "Tensor"))
    target = typed_target(m, cls) if "<name>" in cls.members else Target(run.default_dtype, "float", run.default_device)
    return _made_from(m, args, "Tensor", target)


def typed_class(name: str) -> Class:
    return Class("Tensor", members={"<name>": Const(name)}, factory=legacy_tensor)


def set_default_dtype(m: Machine, args: Args) -> Value:
    run = run_of(m)
    run.default_dtype = selected(m.logic, m.path, dtype_given(m, args.at(0, "d")), run.default_dtype)
    return NONE


def set_default_device(m: Machine, args: Args) -> Value:
    run = run_of(m)
    run.default_device = selected(m.logic, m.path, device_given(m, args.at(0, "device"), CPU), run.default_device)
    return NONE


def set_default_tensor_type(m: Machine, args: Args) -> Value:
    run, target = run_of(m), typed_target(m, args.at(0, "t").now(m))
    run.default_dtype = selected(m.logic, m.path, target.dtype or UNSEEN, run.default_dtype)
    run.default_device = selected(m.logic, m.path, target.device or UNSEEN, run.default_device)
    return NONE
