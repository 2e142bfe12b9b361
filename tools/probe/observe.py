"""Asks PyTorch what one sample call does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from gradguard.libraries.facts import Family, Feature, Nesting
from torch import Tensor, nn

from .calls import Sample, tensors_in
from .subjects import Place, Run, Subject

# How PyTorch turns down a call. Samples are tried on every likely name, so many are turned down.
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError, OverflowError)
_FAMILIES: tuple[Family, ...] = ("bool", "int", "float", "complex")
_MODIFIED = "modified by an inplace operation"
_VIEW_MODIFIED = "has been modified inplace"  # said instead when what was saved is one of several views

# What is saved (a slot, or the index of a result), and the slot that needs grad.
Save = tuple[str | int, str]


@dataclass
class SeenResult:
    families: set[tuple[Family | None, Family]] = field(default_factory=set)  # of the arguments, and its own
    differentiable: bool = False
    alias: tuple[str, str] | None = None  # its sort, and the slot
    keeps_rank: bool = False
    inner_view: bool = False
    column_major: bool | None = None  # None: this sample cannot tell


@dataclass
class Observation:
    features: dict[str, Feature]
    nesting: Nesting | str
    fields: tuple[str, ...]
    results: list[SeenResult]
    writes: dict[str, bool]  # for each slot that holds a tensor
    grad_from: dict[str, bool] = field(default_factory=dict)  # for each slot that can need grad
    saves: dict[Save, set[bool]] = field(default_factory=lambda: defaultdict(set))
    copies_strided: set[str | int] = field(default_factory=set)
    unrecorded: set[str] = field(default_factory=set)
    frees: bool | None = None  # None: nothing is recorded
    overlap: str | None = None  # where an expanded tensor fails: "write" or "backward"


def observe(subject: Subject, sample: Sample) -> Observation | None:
    """None if PyTorch refuses the call."""
    run = attempt(subject, sample)
    if run is None:
        return None
    nesting, values = flatten(run.returned)
    written = {slot for slot, _ in run.written}
    seen = Observation(
        features=subject.features(sample),
        nesting=nesting,
        fields=tuple(getattr(run.returned, "__match_args__", ())) if values else (),
        results=[_describe(value, run) for value in values],
        writes={slot: slot in written for slot, _ in run.tensors},
    )
    trainable = trainable_in(run)
    for place in trainable:
        # The two halves of an LSTM's state come from one step, so they need grad together.
        needing_grad = [it for it in trainable if it[0] == "hx"] if place[0] == "hx" else [place]
        _observe_gradient(subject, sample, needing_grad, seen)
    _observe_together(subject, sample, [place for place in trainable if seen.grad_from[place[0]]], seen)
    _observe_integers(subject, sample, seen)
    if run.written and run.written[0] in run.arguments:
        seen.overlap = _overlap(subject, sample, run.written[0])
    return seen


def trainable_in(run: Run) -> list[Place]:
    return [
        place
        for place, tensor in run.tensors.items()
        if family(tensor) in ("float", "complex") and (place in run.arguments or isinstance(tensor, nn.Parameter))
    ]


def training_run(subject: Subject, sample: Sample) -> Run | None:
    """A run in which everything needs grad that can."""
    plain = attempt(subject, sample)
    if plain is None:
        return None
    places = trainable_in(plain)
    return attempt(subject, sample, places) or attempt(
        subject, sample, [place for place in places if attempt(subject, sample, [place])]
    )


def family(tensor: Tensor) -> Family:
    if tensor.is_floating_point():
        return "float"
    return "complex" if tensor.is_complex() else "bool" if tensor.dtype == torch.bool else "int"


def attempt(subject: Subject, sample: Sample, *options: Any) -> Run | None:
    try:
        return Run(subject, sample, *options)
    except REFUSALS:
        return None


def flatten(returned: object) -> tuple[Nesting | str, list[object]]:
    values: list[object] = []

    def nest(value: object) -> Nesting:
        if isinstance(value, list | tuple):
            return tuple(nest(item) for item in value)
        values.append(value)
        return len(values) - 1

    return (nest(returned), values) if tensors_in(returned) else ("python", [])


def _describe(value: object, run: Run) -> SeenResult:
    if not isinstance(value, Tensor):
        return SeenResult()
    alias = _alias(value, run)
    return SeenResult(
        families={(max(map(family, run.arguments.values()), key=_FAMILIES.index, default=None), family(value))},
        alias=alias,
        keeps_rank=value.dim() == run.rank,
        inner_view=alias is None and value._is_view(),
        column_major=None if alias else _is_column_major(value, run),
    )


def _is_column_major(result: Tensor, run: Run) -> bool | None:
    tensors = [result, *run.arguments.values()]
    if any(it.layout != torch.strided or it.is_nested for it in tensors) or result.dim() < 2:
        return None
    if not all(it.is_contiguous() for it in tensors[1:]) or min(result.shape[-2:]) < 2 or not result.numel():
        return None
    return result.mT.is_contiguous()


def _alias(result: Tensor, run: Run) -> tuple[str, str] | None:
    place = _sharing_counter(result, run)
    if place is None:
        return None
    slot = place[0]
    if result is run.tensors[place]:
        return "same", slot
    if not result._is_view():
        return "detach", slot
    if any(size > 1 and stride == 0 for size, stride in zip(result.shape, result.stride(), strict=True)):
        return "expand", slot
    autograd: Any = torch._C._autograd
    several = autograd._get_creation_meta(result) == autograd.CreationMeta.MULTI_OUTPUT_NODE
    return "multi-view" if several else "view", slot


def _sharing_counter(result: Tensor, run: Run) -> Place | None:
    versions = {place: tensor._version for place, tensor in run.tensors.items()}
    with bumped(result):
        return next((place for place, tensor in run.tensors.items() if tensor._version != versions[place]), None)


@contextmanager
def bumped(tensor: Tensor) -> Iterator[None]:
    with torch.autograd.grad_mode._unsafe_preserve_version_counter(tensor):
        torch.autograd.graph.increment_version(tensor)
        yield


def _observe_gradient(subject: Subject, sample: Sample, places: list[Place], seen: Observation) -> None:
    slot = places[0][0]
    run = attempt(subject, sample, places)
    if run is not None and places[0] in run.unrecorded:
        seen.unrecorded.add(slot)
    outputs = run.outputs() if run else []
    seen.grad_from[slot] = seen.grad_from.get(slot, False) or bool(outputs)
    if run is None or not outputs:
        return
    for result, value in zip(seen.results, flatten(run.returned)[1], strict=False):
        result.differentiable |= any(value is output for output in outputs)
    saves = saves_of(run)
    for what, saved in saves:
        seen.saves[what, slot].add(saved)
    run.backward(outputs, retain_graph=False)
    seen.frees = seen.frees is not False and "a second time" in run.backward(outputs)
    kept = {what for what, saved in saves if saved and isinstance(what, str) and (what, 0) in run.arguments}
    rank = max((run.arguments[what, 0].dim() for what in kept), default=0)
    for axis in {0, rank - 2} if rank > 1 else ():
        if strided := attempt(subject, sample, places, _permuting(axis)):
            seen.copies_strided |= {what for what, saved in saves_of(strided) if what in kept and not saved}


def _observe_together(subject: Subject, sample: Sample, places: list[Place], seen: Observation) -> None:
    """A save is not sure if it goes away when more needs grad, as when that rules out a fused kernel."""
    if len(places) > 1 and (run := attempt(subject, sample, places)):
        kept = {what for what, saved in saves_of(run) if saved}
        for (what, _), outcomes in seen.saves.items():
            if what not in kept:
                outcomes.add(False)


def saves_of(run: Run) -> list[tuple[str | int, bool]]:
    """For each argument and result, whether backward fails once its version has moved."""
    outputs = run.outputs()
    returns_views = any(output._is_view() and _sharing_counter(output, run) for output in outputs)

    def needed(tensor: Tensor) -> bool:
        with bumped(tensor):
            error = run.backward(outputs)
        return _MODIFIED in error or (_VIEW_MODIFIED in error and not returns_views)

    # An argument that is saved and then written by the call itself fails with no help.
    spoiled = _MODIFIED in run.backward(outputs)
    saves: list[tuple[str | int, bool]] = [
        (place[0], spoiled if place in run.written else not spoiled and needed(tensor))
        for place, tensor in run.tensors.items()
    ]
    for index, value in enumerate(flatten(run.returned)[1]):
        if isinstance(value, Tensor):
            source = _sharing_counter(value, run)
            saves.append((index, not spoiled and (source is None or source in run.written) and needed(value)))
    return saves


def _permuting(axis: int) -> Callable[[Tensor], Tensor]:
    """Keeps a tensor's shape and values, and swaps two neighbouring axes in memory."""

    def permuted(tensor: Tensor) -> Tensor:
        if tensor.dim() < 2:
            return tensor
        first = min(axis, tensor.dim() - 2)
        return tensor.transpose(first, first + 1).contiguous().transpose(first, first + 1)

    return permuted


def _observe_integers(subject: Subject, sample: Sample, seen: Observation) -> None:
    """Tells a result that is always a float from one that follows the arguments."""
    whole = sample.call.map(lambda tensor: tensor.long().abs() + 1 if tensor.is_floating_point() else tensor)
    if run := attempt(subject, replace(sample, call=whole)):
        for result, value in zip(seen.results, flatten(run.returned)[1], strict=False):
            result.families |= _describe(value, run).families


def _overlap(subject: Subject, sample: Sample, place: Place) -> str | None:
    def expanded(tensor: Tensor) -> Tensor:
        return tensor.flatten()[0].clone().expand_as(tensor)

    try:
        Run(subject, sample, (), expanded)
    except REFUSALS as error:
        return "write" if "single memory location" in str(error) else None
    run = attempt(subject, sample, [place], expanded)
    return "backward" if run and run.outputs() and "single memory location" in run.backward(run.outputs()) else None
