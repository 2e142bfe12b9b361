"""Finds every public operation and layer that we have samples for."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from . import databases, functional_samples, layer_samples, operation_samples, signatures
from .calls import Sample
from .subjects import Subject

_T = TypeVar("_T")

# Each namespace, and the prefixes under which its samples are looked for.
_NAMESPACES: dict[str, tuple[str, ...]] = {
    "torch": ("", "F.", "linalg."),
    "Tensor": ("", "F.", "linalg."),
    "torch.nn.functional": ("F.",),
    **{f"torch.{it}": (f"{it}.",) for it in ("linalg", "fft", "special", "nn.init", "signal.windows", "masked")},
}
_PROPERTIES = {"T", "mT", "H", "mH", "real", "imag"}
_BINARY_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "div", "pow", "matmul")},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_OPERATORS = {
    **{f"__{form}{name}__": stem for name, stem in _BINARY_OPERATORS.items() for form in ("", "r", "i")},
    **{f"__{name}__": name for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs")},
    "__pos__": "positive",
    "__invert__": "bitwise_not",
}
# They share a name with an operation that has samples, but are something else, or are PyTorch's own plumbing.
_NOT_PROBED = {"torch.cond", "torch.random", "torch.slice", "Tensor.resize", "Tensor.resize_as", "torch.embedding_bag"}
_PLUMBING = ("native_batch", "native_group", "native_layer", "native_dropout", "_backward")


def _by_key(samples: Mapping[str, _T]) -> dict[str, _T]:
    return {key: value for keys, value in samples.items() for key in keys.split()}


_OWN_OPERATIONS = _by_key(operation_samples.SAMPLES | functional_samples.SAMPLES)
_OWN_LAYERS = _by_key(layer_samples.SAMPLES)


def operation_keys() -> dict[str, str]:
    """Each public name, with the key of its samples."""
    keys = {}
    for namespace, prefixes in _NAMESPACES.items():
        for short in dir(_owner(namespace)):
            name = f"{namespace}.{short}"
            key = _key(name, short, prefixes)
            if key is None or name in _NOT_PROBED or any(part in short for part in _PLUMBING):
                continue
            if inspect.isroutine(_target(name)) or (namespace == "Tensor" and short in _PROPERTIES):
                keys[name] = key
    return keys


def operation(name: str, key: str) -> tuple[Subject, list[Sample]]:
    if key.startswith("_foreach_"):
        samples = [Sample(it) for it in operation_samples.FOREACH]
    elif key in _OWN_OPERATIONS:
        samples = [Sample(it) for it in _OWN_OPERATIONS[key]]
    else:
        samples = databases.operation_samples(key)
    target = _target(name)
    arity = max((len(it.call.args) for it in samples), default=0)
    return Subject(target, signatures.of_operation(name, target, arity)), samples


def layer_names() -> list[str]:
    return sorted(_OWN_LAYERS.keys() | databases.layer_entries().keys())


def layer(name: str) -> tuple[Subject, list[Sample]]:
    cls = getattr(nn, name)
    constructor = signatures.of_python(cls.__init__, skip=1)
    if issubclass(cls, nn.RNNBase):
        # They pass *args on to their base, after its `mode`.
        constructor = signatures.of_python(nn.RNNBase.__init__, skip=2)
    if cls is nn.RNN:
        slots = (*constructor.slots[:3], "nonlinearity", *constructor.slots[3:])
        defaults: dict[str, Any] = {**constructor.defaults, "nonlinearity": "tanh"}
        constructor = signatures.declared(*slots, **defaults)
    samples = _OWN_LAYERS[name] if name in _OWN_LAYERS else databases.layer_samples(name)
    return Subject(cls, signatures.of_python(cls.forward, skip=1), constructor), samples


def has_own_samples(name: str, keys: Mapping[str, str]) -> bool:
    return keys[name] in _OWN_OPERATIONS if name in keys else name in _OWN_LAYERS


def subject_named(name: str, keys: Mapping[str, str]) -> tuple[Subject, list[Sample]]:
    """An operation, or else a layer."""
    return operation(name, keys[name]) if name in keys else layer(name)


def _key(name: str, short: str, prefixes: tuple[str, ...]) -> str | None:
    if name.startswith("torch._foreach_"):
        return short.rstrip("_")
    if name in _OWN_OPERATIONS:
        return name
    stem = _OPERATORS.get(short, short if short.startswith("__") else short.removesuffix("_"))
    if stem.startswith("_") and stem not in _OWN_OPERATIONS:
        return None
    entries = databases.operation_entries()
    for key in (prefix + spelling for prefix in prefixes for spelling in (stem, short)):
        if key in _OWN_OPERATIONS:
            return key
        if key in entries:
            return str(entries[key][0].name).replace("nn.functional.", "F.")
    return None


def _owner(namespace: str) -> object:
    return operator.attrgetter(namespace.removeprefix("torch."))(torch) if namespace != "torch" else torch


def _target(name: str) -> Any:
    namespace, _, short = name.rpartition(".")
    if _owner(namespace) is Tensor and short in _PROPERTIES:
        return operator.attrgetter(short)
    return getattr(_owner(namespace), short)
