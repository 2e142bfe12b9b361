"""One signature for each callable, from Python's own or from the schemas of its overloads."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from gradguard.libraries.table import Signature

_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_ENUMERATIONS = {"dtype", "layout", "memory_format"}  # a schema gives their defaults as bare numbers
_FACTORY_OPTIONS = ("dtype", "device", "requires_grad")


def declared(*slots: str, variadic: str | None = None, named: tuple[str, ...] = (), **defaults: object) -> Signature:
    names = slots + ((variadic,) if variadic else ()) + named
    return Signature(slots, {name: name for name in names}, variadic, defaults)


# These are bound by hand in PyTorch, or take *args and sort them out later.
_DECLARED = {
    # Each operand has a slot, since one is saved only if another needs grad.
    "torch.einsum": declared("equation", "first", "second", variadic="operands"),
    "torch.tensor": declared("data", named=_FACTORY_OPTIONS),
    "torch.as_tensor": declared("data", "dtype", "device"),
    "torch.asarray": declared("obj", named=(*_FACTORY_OPTIONS, "copy")),
    "torch.from_numpy": declared("ndarray"),
    "torch.nonzero": declared("input", named=("as_tuple",), as_tuple=False),
    "Tensor.nonzero": declared("input", named=("as_tuple",), as_tuple=False),
    "Tensor.new": declared("input", variadic="size", named=("device",)),
    "Tensor.new_tensor": declared("input", "data", named=_FACTORY_OPTIONS),
    "Tensor.to": declared("input", "other", "dtype", named=("device", "non_blocking", "copy"), copy=False),
    "Tensor.type": declared("input", "dtype", "non_blocking"),
    "Tensor.size": declared("input", "dim"),
    "Tensor.stride": declared("input", "dim"),
    "Tensor.copy_": declared("input", "src", "non_blocking", non_blocking=False),
    "Tensor.__getitem__": declared("input", "index"),
    "Tensor.__setitem__": declared("input", "index", "value"),
}
_SCHEMA_NAMES = {"logsigmoid": "log_sigmoid"}


def of_operation(name: str, function: Callable[..., Any], arity: int) -> Signature:
    """`arity` is how many arguments its samples have, for operators and bindings that have no schema."""
    if name in _DECLARED:
        return _DECLARED[name]
    owner, _, short = name.rpartition(".")
    plain = declared(*("input", "other")[:arity])
    if short.startswith("__"):
        return plain
    if owner == "torch.nn.init":
        # The old spellings, without the underscore, pass *args on.
        return of_python(getattr(torch.nn.init, short.removesuffix("_") + "_"))
    if inspect.isfunction(function):
        return of_python(_undispatched(function))
    prefix = owner.removeprefix("torch.") + "_" if owner in ("torch.linalg", "torch.fft", "torch.special") else ""
    overloads = _overloads(prefix + _SCHEMA_NAMES.get(short, short))
    return _of_overloads(overloads, method=owner == "Tensor") if overloads else plain


def of_python(function: Callable[..., Any], skip: int = 0) -> Signature:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    slots = tuple(_public(it.name) for it in parameters if it.kind in positional)
    variadic = next((it.name for it in parameters if it.kind is it.VAR_POSITIONAL), None)
    named = tuple(it.name for it in parameters if it.kind is it.KEYWORD_ONLY)
    defaults = _plain({it.name: it.default for it in parameters})
    return Signature(slots, declared(*slots, variadic=variadic, named=named).keywords, variadic, defaults)


def _undispatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """`max_pool2d` and `unique` are wrappers that pick one of two functions of the same signature."""
    while inspect.isfunction(function) and "if_false" in function.__code__.co_freevars:
        function = inspect.getclosurevars(function).nonlocals["if_false"]
    return function


def _overloads(name: str) -> list[list[Any]]:
    """The arguments of each overload that Python can call without `out=`, longest first."""
    schemas = [
        schema
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
        and not any(argument.is_out for argument in schema.arguments)
        and "name" not in schema.overload_name.lower()
    ]
    schemas.sort(key=lambda schema: (-sum(not it.kwarg_only for it in schema.arguments), schema.overload_name))
    return [list(schema.arguments) for schema in schemas]


def _of_overloads(overloads: list[list[Any]], method: bool) -> Signature:
    if method:
        overloads = [sorted(overload, key=lambda it: it.name != "self") for overload in overloads]
    positional = [[it for it in overload if not it.kwarg_only] for overload in overloads]
    longest = [it.name for it in positional[0]]
    slots: list[str] = []
    keywords: dict[str, str] = {}
    for position, name in enumerate(longest):
        here = [overload[position] for overload in positional if len(overload) > position]
        rivals = [it for it in here if it.name == name or it.name not in longest]
        # Messages name the slots that hold tensors, so a tensor's name wins.
        slot = _public(next((it.name for it in rivals if "Tensor" in str(it.type)), name))
        slots.append(slot)
        for argument in rivals:
            keywords.setdefault(_public(argument.name), slot)
    defaults: dict[str, object] = {}
    for argument in (argument for overload in overloads for argument in overload):
        slot = keywords.setdefault(_public(argument.name), _public(argument.name))
        if argument.has_default_value() and argument.name not in _ENUMERATIONS:
            defaults.setdefault(slot, argument.default_value)
    keywords |= {spelling: keywords[name] for spelling, name in _NUMPY_SPELLINGS.items() if name in keywords}
    # A lone list of sizes may be spread out: `x.view(2, 3)`.
    spread = len(slots) == 1 + method and any(str(it[-1].type) == "List[int]" for it in positional if it)
    variadic = slots.pop() if spread else None
    return Signature(tuple(slots), keywords, variadic, _plain(defaults))


def _public(name: str) -> str:
    return "input" if name == "self" else name


def _plain(defaults: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in defaults.items()
        if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    }
