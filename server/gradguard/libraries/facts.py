"""The vocabulary of the operation table: what one call does to autograd."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# What a call shows of one argument: "tensor", "tensors" (a sequence of them), "none", "number",
# "sequence" (of anything else), "other", or the repr of a bool or a string.
Feature = str
Family = Literal["float", "int", "bool", "complex"]
# How results nest: an index into `Behaviour.results`, or a tuple of further nestings.
Nesting = int | tuple["Nesting", ...]


@dataclass(frozen=True)
class Saved:
    """A tensor that the call keeps for backward."""

    what: str | int  # a slot, or an index into the results
    if_grad: tuple[str, ...] = ()  # only if one of these slots needs grad; empty: whenever a node is recorded
    sure: bool = True  # False where samples disagree
    copies_strided: bool = False  # a permuted argument may be copied first, and the copy saved


@dataclass(frozen=True)
class Result:
    family: Family | None = None  # None: follows the tensor arguments
    differentiable: bool = True
    # "same": the argument itself; "multi-view": one of several views; "expand": a view whose
    # elements may share memory; "detach": shares the counter, not the graph.
    alias: Literal["same", "view", "multi-view", "expand", "detach"] | None = None
    alias_of: str | None = None
    alias_sure: bool = True
    keeps_rank: bool = False  # as many dimensions as the largest tensor argument
    inner_view: bool = False  # fresh memory, yet a view of a temporary
    column_major: bool = False  # fresh memory, laid out as its transpose, as LAPACK leaves it


@dataclass(frozen=True)
class Casting:
    """What autocast does to a call. The slots are those of which it saves a copy."""

    gives: Literal["lower", "float32"] | None = None  # None: the dtype that it would without autocast
    full: tuple[str, ...] = ()  # if the slot holds float32
    low: tuple[str, ...] = ()  # if it holds autocast's lower precision
    mixed: tuple[str, ...] = ()  # if it holds the lower precision, and another slot float32


@dataclass(frozen=True)
class SecondOrder:
    """The graph of the gradient for one slot. "<seed>" stands for the gradient that comes in."""

    reaches: tuple[str, ...] = ()  # the slots that it is differentiable in
    saves: tuple[str | int, ...] = ()
    saves_if_seed_needs_grad: tuple[str | int, ...] = ()
    reruns: bool = False  # it leads back into the call's own node


@dataclass(frozen=True)
class Behaviour:
    results: tuple[Result, ...] = (Result(),)
    # "many": a sequence of unknown length, each like results[0]; "python": no tensor is returned.
    nesting: Nesting | Literal["many", "python"] = 0
    fields: tuple[str, ...] = ()  # names of the results, such as values and indices
    grad_from: tuple[str, ...] = ()  # the slots that gradients flow to
    saves: tuple[Saved, ...] = ()
    writes: tuple[str, ...] = ()  # slots whose version moves; a saved result is saved after the write
    frees: bool = False  # a second backward through the node fails, whoever needs grad
    refuses_overlap: bool = False  # the write, or its backward, fails on an expanded tensor
    overlap_needs_backward: bool = False  # the write itself passes on an expanded tensor; only its backward fails
    unrecorded: tuple[str, ...] = ()  # written slots that are written as if under no_grad
