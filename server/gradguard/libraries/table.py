"""Reads the table of probed operations, whose format is in docs/operations.md."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from gradguard.libraries.facts import Behaviour, Casting, Family, Feature, Result, Saved, SecondOrder

Row = dict[str, Any]
# The one release that was found to save otherwise, and its column.
OLD_RELEASE, OLD_COLUMN = (2, 1), "torch_2_1"


@dataclass(frozen=True)
class Signature:
    slots: tuple[str, ...]  # by position; where overloads differ, one slot has several keywords
    keywords: Mapping[str, str]  # keyword to slot, keyword-only ones included
    variadic: str | None  # the slot that takes all remaining positional arguments, as a sequence
    defaults: Mapping[str, object]  # None, bools, numbers and strings


@dataclass(frozen=True)
class _Split:
    slot: str
    cases: Mapping[Feature | None, _Split | Behaviour]
    otherwise: _Split | Behaviour  # every case merged, for a feature that is unknown or was never probed


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    signature: Signature
    _tree: _Split | Behaviour

    def behaviour(self, feature: Callable[[str], Feature | None]) -> Behaviour:
        """What the call does. `feature` describes a slot, defaults applied; None stands for "not known".

        An omitted slot with no default is "none". A fact about a slot holds only if the slot holds a tensor.
        """
        node = self._tree
        while isinstance(node, _Split):
            node = node.cases.get(feature(node.slot), node.otherwise)
        return node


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
    return _named_operation(name) if name in _lines("operations") else None


def layer(name: str) -> Layer | None:
    """By class name in torch.nn: "Linear"."""
    return _named_layer(name) if name in _lines("layers") else None


@cache
def saving_otherwise(column: str, name: str) -> Operation | None:
    """An operation or a layer that saves other tensors in this column. Only its saves are filled in."""
    does = column_row(column, name).get("does")
    return Operation(name, Signature((), {}, None, {}), _tree(does)) if does else None


@cache
def casting(name: str, device: str) -> Casting | None:
    data = column_row("cuda", name).get("autocast") if device == "cuda" else column_row("autocast", name)
    return Casting(**_frozen_fields(data)) if data else None


@cache
def second_order(name: str) -> Mapping[str, SecondOrder]:
    """By slot. One that is left out was not probed, or has no second derivative."""
    return {slot: SecondOrder(**_frozen_fields(data)) for slot, data in column_row("second_order", name).items()}


def column_row(table: str, name: str) -> Row:
    """Empty where the column has nothing to say."""
    return row(table, name) if name in _lines(table) else {}


@cache
def operation_names() -> frozenset[str]:
    return frozenset(_lines("operations"))


@cache
def layer_names() -> frozenset[str]:
    return frozenset(_lines("layers"))


@cache
def tensor_method_names() -> frozenset[str]:
    """Without the "Tensor." in front; operators and properties such as `T` are among them."""
    return frozenset(name.removeprefix("Tensor.") for name in _lines("operations") if name.startswith("Tensor."))


@cache
def _lines(table: str) -> dict[str, str]:
    """Each row's text by name. A run uses few rows, so they are decoded on demand."""
    with open(os.path.join(os.path.dirname(__file__), f"{table}.json"), encoding="utf-8") as file:
        entries = (line.partition('": ') for line in file if line.startswith('"'))
        return {name[1:]: text for name, _, text in entries}


def row(table: str, name: str) -> Row:
    """The row of a table as it was probed, with what it shares with another filled in."""
    own: Row = json.loads(_lines(table)[name].rstrip(",\n"))
    shared = own.pop("like", None)
    return own if shared is None else row(table, shared) | own


@cache
def _named_operation(name: str) -> Operation:
    return _operation(name, row("operations", name))


@cache
def _named_layer(name: str) -> Layer:
    data = row("layers", name)
    state = tuple(
        State(key, not it.get("buffer"), it.get("family", "float"), it.get("rank"), tuple(it.get("needs", ())))
        for key, it in data["state"].items()
    )
    return Layer(name, tuple(data["bases"]), _signature(data["constructor"]), state, _operation(name, data))


def _operation(name: str, data: Row) -> Operation:
    return Operation(name, _signature(data["takes"]), _tree(data["does"]))


def _signature(data: Row) -> Signature:
    slots = tuple(data.get("slots", ()))
    variadic = data.get("variadic")
    names = slots + tuple(data.get("named", ())) + ((variadic,) if variadic else ())
    return Signature(slots, {name: name for name in names} | data.get("also", {}), variadic, data.get("defaults", {}))


def _tree(data: Row) -> _Split | Behaviour:
    if "on" in data:
        return _Split(data["on"], {key: _tree(case) for key, case in data["cases"].items()}, _tree(data["else"]))
    fields = _frozen_fields(data)
    fields["results"] = tuple(Result(**result) for result in data.get("results", [{}]))
    fields["saves"] = tuple(Saved(**_frozen_fields(saved)) for saved in data.get("saves", ()))
    return Behaviour(**fields)


def _frozen_fields(data: Row) -> Row:
    return {key: _frozen(value) for key, value in data.items()}


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
