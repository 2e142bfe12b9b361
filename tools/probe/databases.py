"""The sample calls that PyTorch keeps for its own tests, without the degenerate ones."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from .calls import Call, Sample, feature

_PLACEMENT = {"dtype", "device", "layout", "requires_grad", "pin_memory", "memory_format"}
_MOST_READ = 300
_MOST_KEPT = 4


@cache
def operation_entries() -> dict[str, list[Any]]:
    """The entries of `op_db` by name and by alias, with "F." for "nn.functional."."""
    from torch.testing._internal.common_methods_invocations import op_db

    entries = defaultdict(list)
    for entry in op_db:
        for name in (entry.name, *(alias.name for alias in entry.aliases)):
            entries[name.replace("nn.functional.", "F.")].append(entry)
    return dict(entries)


@cache
def layer_entries() -> dict[str, Any]:
    from torch.testing._internal.common_modules import module_db

    return {entry.module_cls.__name__: entry for entry in module_db}


@cache
def operation_samples(key: str) -> list[Sample]:
    return [sample for entry in operation_entries()[key] for sample in _ordinary(list(_operation_samples(entry)))]


def layer_samples(name: str) -> list[Sample]:
    entry = layer_entries()[name]
    torch.manual_seed(0)
    inputs = entry.module_inputs_func(entry, device="cpu", dtype=torch.float32, requires_grad=False, training=True)
    return _ordinary([Sample(_call(it.forward_input), _call(it.constructor_input)) for it in inputs])


def _operation_samples(entry: Any) -> Iterator[Sample]:
    supported = entry.supported_dtypes("cpu")
    dtype = next((it for it in (torch.float32, torch.int64, torch.complex64) if it in supported), None)
    if dtype is not None:
        torch.manual_seed(0)
        for it in itertools.islice(entry.sample_inputs("cpu", dtype), _MOST_READ):
            yield Sample(_call(it, it.input))


def _call(given: Any, *first: object) -> Call:
    return Call((*first, *given.args), {key: value for key, value in given.kwargs.items() if key not in _PLACEMENT})


def _ordinary(samples: list[Sample]) -> list[Sample]:
    """A few of the least degenerate samples, as unlike each other as may be."""
    samples = [it for it in samples if all(tensor.layout == torch.strided for tensor in it.call.tensors())]
    least = min(map(_degeneracy, samples), default=0)
    unlike: dict[object, Sample] = {}
    for sample in samples:
        if _degeneracy(sample) == least:
            unlike.setdefault(_outline(sample), sample)
    kept = list(unlike.values())
    if len(kept) <= _MOST_KEPT:
        return kept
    return [kept[step * (len(kept) - 1) // (_MOST_KEPT - 1)] for step in range(_MOST_KEPT)]


def _degeneracy(sample: Sample) -> int:
    tensors = sample.call.tensors()
    if any(it.numel() == 0 for it in tensors):
        return 3
    if tensors and tensors[0].numel() == 1:
        return 2
    return int(any(it.dim() == 0 or 1 in it.shape for it in tensors))


def _outline(sample: Sample) -> object:
    calls = (sample.call, sample.constructor)
    kinds = tuple((key, feature(value)) for it in calls for key, value in (*enumerate(it.args), *it.kwargs.items()))
    return kinds, tuple(tensor.dim() for tensor in sample.call.tensors())
