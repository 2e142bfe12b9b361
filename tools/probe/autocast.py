"""What autocast does to a call: the dtype that it gives, and the arguments of which it saves a copy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from gradguard.libraries.table import Row
from torch import Tensor, nn

from .calls import Sample, tensors_in
from .observe import saves_of, training_run
from .subjects import Run, Subject

_LOWER = {"cpu": torch.bfloat16, "cuda": torch.float16}
_MOST_SAMPLES = 3


@dataclass(frozen=True)
class _Lowered(Subject):
    """Another subject, with its parameters in a lower precision."""

    inner: Subject | None = None
    dtype: torch.dtype = torch.float32

    def build(self, sample: Sample) -> nn.Module:
        assert self.inner is not None
        module = self.inner.build(sample)
        for owner in module.modules():
            for name, parameter in list(owner.named_parameters(recurse=False)):
                setattr(owner, name, nn.Parameter(parameter.to(self.dtype), requires_grad=False))
        return module

    def place(self, tensor: Tensor) -> Tensor:
        assert self.inner is not None
        return self.inner.place(tensor)

    def backward(self, run: Run, outputs: list[Tensor], retain_graph: bool) -> None:
        assert self.inner is not None
        self.inner.backward(run, outputs, retain_graph)


def autocast_row(subject: Subject, samples: list[Sample], device: str) -> Row | None:
    """None where autocast changes nothing."""
    lower = _LOWER[device]
    lowered = _Lowered(subject.target, subject.signature, subject.constructor, subject, lower)
    gives: set[str] = set()
    copies: dict[str, set[str]] = {"full": set(), "low": set(), "mixed": set()}
    uncopied: dict[str, set[str]] = {"full": set(), "low": set(), "mixed": set()}
    for sample in samples[:_MOST_SAMPLES]:
        plain = training_run(subject, sample)
        if plain is None or plain.writes_an_argument or _dtype(plain) != torch.float32:
            continue
        kept = _kept(plain)
        low = replace(sample, call=sample.call.map(lambda it: it.to(lower) if it.dtype == torch.float32 else it))
        for kind, run in (("full", _under(device, subject, sample)), ("low", _under(device, lowered, low))):
            if run is not None:
                still = _kept(run)
                copies[kind] |= kept - still
                uncopied[kind] |= still
                if kind == "full" and _dtype(run) == lower:
                    gives.add("lower")
                elif kind == "low" and _dtype(run) == torch.float32 and _has_floats(run):
                    gives.add("float32")
        floats = [slot for (slot, index), it in plain.arguments.items() if it.dtype == torch.float32 and not index]
        for slot in kept.intersection(floats) if len(floats) > 1 and not gives else ():
            given = sample.call.bind(subject.signature)[slot]
            if isinstance(given, Tensor):
                mixed = replace(sample, call=sample.call.with_slot(subject.signature, slot, given.to(lower)))
                if (run := _under(device, subject, mixed)) and slot not in _kept(run):
                    copies["mixed"].add(slot)
    row: Row = {"gives": gives.pop()} if len(gives) == 1 else {}
    return row | {kind: sorted(own) for kind, slots in copies.items() if (own := slots - uncopied[kind])} or None


def _under(device: str, subject: Subject, sample: Sample) -> Run | None:
    with torch.autocast(device, cache_enabled=False):
        return training_run(subject, sample)


def _kept(run: Run) -> set[str]:
    return {what for what, saved in saves_of(run) if saved and isinstance(what, str)} if run.outputs() else set()


def _dtype(run: Run) -> torch.dtype | None:
    return next((it.dtype for it in tensors_in(run.returned) if it.is_floating_point()), None)


def _has_floats(run: Run) -> bool:
    return any(it.is_floating_point() for it in run.tensors.values())
