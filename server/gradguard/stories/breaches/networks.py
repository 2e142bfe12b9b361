"""Which parameters the objects of a finished run hold, and what the user calls them."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property

from gradguard.autograd.tensors import Tensor
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.frames import Binding
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Bound, Const, Value
from gradguard.libraries.pytorch.modules import is_module
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.stories.spots import spot_of, users_site


def options(value: Value) -> Iterator[Value]:
    for option in value.parts() if isinstance(value, Choice) else [value]:
        yield option.became if isinstance(option, Unknown) and option.became else option


def members(module: Instance) -> Iterator[tuple[str, Value]]:
    """Each with the code that gets it from the module: `.head`, `[0]`."""
    held = [(f".{name}", value) for name, value in module.attributes.items() if not name.startswith("<")]
    if isinstance(module.payload, Sequence):
        held += [(f"[{n}]", value) for n, value in enumerate(module.payload.items)]
    elif isinstance(module.payload, Mapping):
        held += [(f"[{key!r}]", value) for key, (_, value) in module.payload.slots.items()]
    return ((path, option) for path, value in held for option in options(value) if not isinstance(option, Const))


def modules_in(module: Instance) -> list[Instance]:
    found = {module: None}
    for current in (pending := [module]):
        children = [it for _, it in members(current) if isinstance(it, Instance) and is_module(it) and it not in found]
        found |= dict.fromkeys(children)
        pending += children
    return list(found)


def contents(values: Iterable[object]) -> Iterator[Value]:
    """Everything that can be got at from these values."""
    pending = [value for value in values if isinstance(value, Value)]
    seen = set(pending)
    for value in pending:
        yield value
        inner = [*value.parts(), *([value.receiver] if isinstance(value, Bound) else [])]
        inner += [held for _, held in members(value)] if isinstance(value, Instance) else []
        fresh = [it for it in dict.fromkeys(inner) if it not in seen and not isinstance(it, Const)]
        seen.update(fresh)
        pending += fresh


class Networks:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.parameters = cache(self._parameters)

    def _parameters(self, module: Instance) -> frozenset[Tensor]:
        held = (value for inner in modules_in(module) for _, value in members(inner))
        return frozenset(value for value in held if isinstance(value, TensorValue) and value.is_parameter)

    @cached_property
    def bindings(self) -> list[Binding]:
        """Of the user's code."""
        return [binding for binding in self.m.bindings if users_site(binding.site) is binding.site]

    @cached_property
    def _named(self) -> dict[Value, str]:
        """Modules and leaves, by the first name that each has in the outermost function that names it."""
        found: dict[Value, tuple[int, str]] = {}
        for site, target, value in self.bindings:
            for option in options(value) if isinstance(target, (ast.Name, ast.Attribute)) else ():
                is_leaf = isinstance(option, TensorValue) and option.node and option.node.owner is option
                if target and (is_leaf or is_module(option)) and site.frame.depth < found.get(option, (10**9,))[0]:
                    found[option] = site.frame.depth, ast.unparse(target)
        return {value: name for value, (_, name) in found.items()}

    def names(self, leaves: Collection[Tensor]) -> tuple[str, ...]:
        """The fewest names that cover them: a whole network where they are all its trained weights, else its parts."""
        left, found = set(leaves), []

        def cover(name: str, value: Value, seen: set[Value]) -> None:
            own = self.parameters(value) if isinstance(value, Instance) and is_module(value) else {value}
            if value in seen or left.isdisjoint(own):
                return
            seen.add(value)
            if all(it in leaves or not getattr(it, "leaf", None) for it in own):
                found.append(name)
                left.difference_update(own)
            elif isinstance(value, Instance):
                for path, member in members(value):
                    cover(name + path, member, seen)

        def size(value: Value) -> int:
            return len(self.parameters(value)) if isinstance(value, Instance) else 0

        for value in sorted(self._named, key=size, reverse=True) if left else ():
            cover(self._named[value], value, set())
        for leaf in sorted(left, key=lambda leaf: leaf.born):
            spot = spot_of(leaf.site)
            found.append(leaf.operation if getattr(leaf, "lost", None) or not spot else spot.code)
        return tuple(dict.fromkeys(found))
