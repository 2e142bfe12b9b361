"""Probes one operation or layer, and gives its row of the table."""

from __future__ import annotations

import warnings

import torch
from gradguard.libraries.table import Row, Signature
from torch import nn

from . import catalogue, summary
from .calls import Sample
from .observe import Observation, family, observe
from .subjects import Run, Subject
from .variations import variations

# The number of their results depends on the values or shapes given.
_SEQUENCES = ("split", "chunk", "unbind", "meshgrid", "broadcast_tensors", "_foreach_", "gradient", "unravel_index")
_SEQUENCES_BY_NAME = ("where", "nonzero", "atleast_1d", "atleast_2d", "atleast_3d", "histogramdd")


def operation_row(name: str, key: str) -> Row | None:
    """None if it accepts none of the samples."""
    subject, samples = catalogue.operation(name, key)
    seen = [it for _, it in observations(subject, samples, method=name.startswith("Tensor."))]
    if any(part in name for part in _SEQUENCES) or name.endswith(_SEQUENCES_BY_NAME):
        for it in seen:
            it.nesting = "many" if isinstance(it.nesting, tuple) else it.nesting
    return {"takes": _encoded(subject.signature), "does": summary.tree(seen)} if seen else None


def layer_row(name: str) -> Row | None:
    subject, samples = catalogue.layer(name)
    probed = observations(subject, samples, method=True)
    assert subject.constructor is not None
    if not probed:
        return None
    lineage = getattr(nn, name).__mro__[1:]
    return {
        "bases": [base.__name__ for base in lineage if issubclass(base, nn.Module)],
        "constructor": _encoded(subject.constructor),
        "state": _state(subject, [sample for sample, _ in probed]),
        "takes": _encoded(subject.signature),
        "does": summary.tree([it for _, it in probed]),
    }


def observations(subject: Subject, samples: list[Sample], method: bool) -> list[tuple[Sample, Observation]]:
    probed = []
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")
        for sample in samples:
            if subject.signature.variadic is None and len(sample.call.args) > len(subject.signature.slots):
                continue
            for varied in variations(subject, sample, method):
                if seen := observe(subject, varied):
                    probed.append((varied, seen))
    return probed


def _state(subject: Subject, samples: list[Sample]) -> Row:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        built = [(subject.features(sample), Run(subject, sample).state) for sample in samples]
    state = {}
    for place in dict.fromkeys(place for _, tensors in built for place in tensors):
        having = [features for features, tensors in built if place in tensors]
        lacking = [features for features, tensors in built if place not in tensors]
        found = [tensors[place] for _, tensors in built if place in tensors]
        ranks = {tensor.dim() for tensor in found}
        needs = [
            setting.removeprefix("self.")
            for setting in having[0]
            if setting.startswith("self.")
            and all(it.get(setting) in ("True", "tensor") for it in having)
            and any(it.get(setting) in ("False", "none") for it in lacking)
        ]
        entry: Row = {"rank": ranks.pop()} if len(ranks) == 1 else {}
        if not isinstance(found[0], nn.Parameter):
            entry["buffer"] = True
        if family(found[0]) != "float":
            entry["family"] = family(found[0])
        state[place[0]] = entry | ({"needs": needs} if needs else {})
    return state


def _encoded(signature: Signature) -> Row:
    placed = {*signature.slots, signature.variadic}
    parts = {
        "slots": list(signature.slots),
        "variadic": signature.variadic,
        "named": [name for name, slot in signature.keywords.items() if name == slot and slot not in placed],
        "also": {name: slot for name, slot in signature.keywords.items() if name != slot},
        "defaults": dict(signature.defaults),
    }
    return {key: part for key, part in parts.items() if part}
