"""Varies each sample, so that a fact is tied to the argument that decides it and not to a shape."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from gradguard.libraries.table import Signature

from .calls import Call, Sample
from .subjects import Subject

_CHOICES: dict[str, tuple[object, ...]] = {
    "reduction": ("none", "mean", "sum"),
    "padding_mode": ("zeros", "reflect", "replicate", "circular", "border", "reflection"),
    "rounding_mode": (None, "floor", "trunc"),
    "max_norm": (None, 0.5),
    "inplace": (None,),
    "approximate": ("none", "tanh"),
}
# Flags that change nothing that autograd sees, or only make sense together with another shape.
_LEFT_ALONE = {"non_blocking", "check_errors", "count_include_pad", "ceil_mode", "sparse", "sparse_grad", "implicit"}
_LEFT_ALONE |= {"src_is_causal", "tgt_is_causal", "memory_is_causal"}
_MOST_FLAGS_COMBINED = 3


def variations(subject: Subject, sample: Sample, method: bool) -> Iterator[Sample]:
    calls = list(_settings(sample.call, subject.signature))
    calls += _other_kinds(sample.call, subject.signature, method)
    varied = [replace(sample, call=call) for call in calls]
    if subject.constructor is not None:
        constructors = list(_settings(sample.constructor, subject.constructor))[1:]
        varied += [replace(sample, constructor=constructor) for constructor in constructors]
        varied += [replace(it, training=False) for it in varied]
    return iter(varied)


def _settings(call: Call, signature: Signature) -> Iterator[Call]:
    """The call itself, then with other flags and modes."""
    values = call.values(signature)
    flags = [slot for slot, value in values.items() if isinstance(value, bool) and slot not in _LEFT_ALONE]
    for count in range(len(flags) + 1 if len(flags) <= _MOST_FLAGS_COMBINED else 2):
        for flipped in itertools.combinations(flags, count):
            varied = call
            for slot in flipped:
                varied = varied.with_slot(signature, slot, not values[slot])
            yield varied
    for slot, value in values.items():
        yield from (call.with_slot(signature, slot, choice) for choice in _CHOICES.get(slot, ()) if choice != value)


def _other_kinds(call: Call, signature: Signature, method: bool) -> Iterator[Call]:
    """With a number, or None, in the place of each tensor."""
    slots = [slot for slot, feature in call.features(signature).items() if feature == "tensor"]
    for slot in slots if len(slots) > 1 else ():
        if slot != signature.slots[0]:
            yield from (call.with_slot(signature, slot, other) for other in (3, None))
        elif not method:
            yield call.with_slot(signature, slot, 3)
