"""What the graph of a call's gradient holds, when that is taken with `create_graph=True`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from gradguard.libraries.table import Row
from torch import Tensor

from .calls import Sample, tensors_in
from .observe import REFUSALS, bumped, flatten, training_run
from .subjects import Run, Subject

_MOST_SAMPLES = 3
_SEED = "<seed>"  # the gradient that comes in
_RERUNS = "<reruns>"


def second_order_row(subject: Subject, samples: list[Sample]) -> Row | None:
    """By the slot that the gradient is taken for. A fact stands if every sample that could show it does."""
    votes: dict[str, dict[tuple[str, str | int], list[bool]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples[:_MOST_SAMPLES]:
        run = training_run(subject, sample)
        if run is None or not run.outputs() or run.writes_an_argument:
            continue
        for place in [place for place, tensor in run.tensors.items() if tensor.requires_grad and not place[1]]:
            try:
                facts = _observe(training_run(subject, sample) or run, place)
            except REFUSALS:
                continue  # it has no second derivative
            for fact, holds in facts.items():
                votes[place[0]][fact].append(holds)
    row: Row = {}
    for slot, facts_of_slot in votes.items():
        own: Row = {}
        for (kind, what), outcomes in facts_of_slot.items():
            if all(outcomes):
                own |= {"reruns": True} if kind == _RERUNS else {kind: [*own.get(kind, ()), what]}
        row[slot] = own
    return row or None


def _observe(run: Run, place: tuple[str, int]) -> dict[tuple[str, str | int], bool]:
    outputs = run.outputs()
    sources = {slot: tensor for (slot, index), tensor in run.tensors.items() if not index}
    results = {index: it for index, it in enumerate(flatten(run.returned)[1]) if isinstance(it, Tensor)}
    facts: dict[tuple[str, str | int], bool] = {}
    for tracked in (True, False):
        seeds = [torch.ones_like(output).requires_grad_(tracked) for output in outputs]
        (gradient,) = torch.autograd.grad(outputs, run.tensors[place], seeds, create_graph=True)
        leaves = run.leaves + seeds * tracked
        for what, tensor in (sources | results | {_SEED: seeds[0]}).items():
            is_view = isinstance(what, int) and any(tensor._base is it or tensor is it for it in sources.values())
            with bumped(tensor):
                needed = not is_view and "inplace" in _differentiate(gradient, leaves)
            facts["saves_if_seed_needs_grad" if tracked else "saves", what] = needed
    for what in [what for kind, what in facts if kind == "saves" and facts[kind, what]]:
        facts["saves_if_seed_needs_grad", what] = False
    reached = _nodes(gradient)
    for slot, tensor in sources.items():
        if tensor.requires_grad:
            facts["reaches", slot] = torch.autograd.graph.get_gradient_edge(tensor).node in reached
    run.backward(tensors_in(outputs), retain_graph=False)
    facts[_RERUNS, ""] = "a second time" in _differentiate(gradient, run.leaves)
    return facts


def _differentiate(gradient: Tensor, leaves: list[Tensor]) -> str:
    """The error about what was saved, or the empty string."""
    try:
        if gradient.requires_grad:
            torch.autograd.grad(gradient, leaves, torch.ones_like(gradient), retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        if "inplace" not in str(error) and "a second time" not in str(error):
            raise
        return str(error)
    return ""


def _nodes(tensor: Tensor) -> set[object]:
    pending: list[Any] = [tensor.grad_fn]
    seen: set[object] = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [child for child, _ in node.next_functions]
    return seen
