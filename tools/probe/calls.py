"""Sample calls, and how their arguments fall into slots."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gradguard.libraries.facts import Feature
from gradguard.libraries.table import Signature
from torch import Tensor

# Common values that send a call down another path.
_SPECIAL_VALUES = {"output_size": 1, "dropout_p": 0}


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def bind(self, signature: Signature) -> dict[str, Any]:
        """The value of each slot that is given."""
        values = dict(zip(signature.slots, self.args, strict=False))
        rest = self.args[len(signature.slots) :]
        if rest:
            if signature.variadic is None:
                raise TypeError("too many positional arguments")
            values[signature.variadic] = rest
        return values | {signature.keywords.get(keyword, keyword): value for keyword, value in self.kwargs.items()}

    def values(self, signature: Signature) -> dict[str, Any]:
        """The value of every slot, given or not."""
        return {**dict.fromkeys(signature.keywords.values()), **signature.defaults, **self.bind(signature)}

    def features(self, signature: Signature) -> dict[str, Feature]:
        values = self.values(signature)
        features = {slot: feature(value) for slot, value in values.items()}
        for slot, special in _SPECIAL_VALUES.items():
            if slot in values:
                items = values[slot] if isinstance(values[slot], list | tuple) else [values[slot]]
                features[f"{slot} == {special}"] = repr(all(item == special for item in items))
        return features

    def with_slot(self, signature: Signature, slot: str, value: object) -> Call:
        if slot in signature.slots[: len(self.args)]:
            position = signature.slots.index(slot)
            return Call((*self.args[:position], value, *self.args[position + 1 :]), self.kwargs)
        keyword = next((given for given in self.kwargs if signature.keywords.get(given) == slot), slot)
        return Call(self.args, self.kwargs | {keyword: value})

    def tensors(self) -> list[Tensor]:
        return tensors_in([self.args, list(self.kwargs.values())])

    def map(self, change: Callable[[Tensor], Tensor]) -> Call:
        """The same call with each tensor changed, in the order of `tensors`."""
        return Call(_mapped(self.args, change), {key: _mapped(value, change) for key, value in self.kwargs.items()})


@dataclass(frozen=True)
class Sample:
    call: Call
    constructor: Call = field(default_factory=Call)  # of a layer
    training: bool = True


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


def feature(value: object) -> Feature:
    if isinstance(value, Tensor):
        return "tensor"
    if value is None:
        return "none"
    if isinstance(value, bool | str):
        return repr(value)
    if isinstance(value, int | float | complex):
        return "number"
    if isinstance(value, list | tuple):
        return "tensors" if tensors_in(value) else "sequence"
    return "other"


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _mapped(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, list | tuple) and tensors_in(value):
        items = [_mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, Tensor) else value
