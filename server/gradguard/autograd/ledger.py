"""What happens to gradients once a backward has delivered them: who holds, reads, clears and applies them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from gradguard.autograd.tensors import Backward, Node, Operand, Tensor
from gradguard.interpreter.conditions import Cond
from gradguard.interpreter.frames import Site


class Listing(NamedTuple):
    """A call of `parameters()` or `named_parameters()`."""

    site: Site
    module: object
    leaves: frozenset[Tensor]
    is_approximate: bool  # it gives names, and some layers stand for several


class Held(NamedTuple):
    """A tensor as it was at one moment."""

    cond: Cond
    tensor: Tensor
    node: Node | None
    needs: Cond
    leaf: Cond
    is_known: bool


def held_now(operand: Operand) -> list[Held]:
    return [
        Held(cond, it, it.base.node, it.base.needs, it.leaf, it.base.lineage is not None and it.base.lineage.is_known)
        for cond, it in operand
    ]


class Group(NamedTuple):
    """The tensors that an optimizer was given."""

    site: Site
    optimizer: object
    held: list[Held]
    is_empty: bool


class Update(NamedTuple):
    """An optimizer's step, or a write to a leaf by hand."""

    site: Site
    optimizer: object | None
    owned: Operand


class Clearing(NamedTuple):
    site: Site
    leaves: frozenset[Tensor]


class Reading(NamedTuple):
    """`.grad` was read, or set."""

    site: Site
    held: Held
    gradient: Tensor | None
    is_set: bool = False


class Derivative(NamedTuple):
    """A call of `autograd.grad`."""

    backward: Backward
    inputs: list[list[Held]]
    allows_unused: bool


@dataclass
class Ledger:
    listings: list[Listing] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    clearings: list[Clearing] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    derivatives: list[Derivative] = field(default_factory=list)
    thawed: dict[Tensor, tuple[Site, Site]] = field(default_factory=dict)  # where each was frozen, and then not
    retained: set[Tensor] = field(default_factory=set)  # no leaves, yet they get a `.grad`
    handed_out: dict[object, int] = field(default_factory=dict)  # to code that was not followed, and when first
    clears_unseen: bool = False  # `zero_grad` was called on something unknown
