"""Reads the table of probed operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gradguard.libraries.facts import Behaviour, Family, Feature


@dataclass(frozen=True)
class Signature:
    slots: tuple[str, ...]  # by position; where overloads differ, one slot has several keywords
    keywords: Mapping[str, str]  # keyword to slot, keyword-only ones included
    variadic: str | None  # the slot that takes all remaining positional arguments, as a sequence
    defaults: Mapping[str, object]  # None, bools, numbers and strings


class Operation:
    name: str
    signature: Signature

    def behaviour(self, feature: Callable[[str], Feature | None]) -> Behaviour:
        """What the call does. `feature` describes a slot, defaults applied; None stands for "not known"."""
        raise NotImplementedError


@dataclass(frozen=True)
class State:
    """A parameter or buffer of a layer."""

    name: str  # dotted when it belongs to a child
    parameter: bool
    family: Family
    rank: int | None
    needs: tuple[str, ...]  # it exists only if all these constructor settings are true


@dataclass(frozen=True)
class Layer:
    name: str
    bases: tuple[str, ...]  # class names up to Module, nearest first, private ones included
    constructor: Signature
    state: tuple[State, ...]
    # Its slots are forward's arguments, and its facts may also name state. Features are asked of
    # forward's arguments, and as "self.NAME" of constructor settings and of "self.training".
    forward: Operation


def operation(name: str) -> Operation | None:
    """By public name: "torch.add", "torch.nn.functional.relu", "Tensor.add_", "Tensor.__rmul__"."""
    raise NotImplementedError


def layer(name: str) -> Layer | None:
    """By class name in torch.nn: "Linear"."""
    raise NotImplementedError
