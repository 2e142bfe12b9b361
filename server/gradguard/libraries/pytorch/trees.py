"""Nested lists, tuples and dictionaries of tensors, as `torch.utils._pytree` sees them."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.choices import Choice
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence, sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Value
from gradguard.libraries.pytorch.tensors import TensorValue, shadow_of


def map_tensors(m: Machine, tree: Value, change: Callable[[TensorValue], Value]) -> Value:
    """An unknown stays one, but the graph that it may hold is changed as a tensor's would be."""
    tree = tree.now(m)
    if isinstance(tree, TensorValue):
        return change(tree)
    m.tick()
    if isinstance(tree, Choice):
        return tree.each(m, lambda option: map_tensors(m, option, change), skip_none=False)
    if isinstance(tree, Sequence):
        return sequence(m, [(map_tensors(m, v, change), c, w) for v, c, w in tree.entries(m)], tree.type_name)
    if isinstance(tree, Mapping):
        made = Mapping(m)
        made.rest = tree.rest
        made.slots = {name: (key, map_tensors(m, held, change)) for name, (key, held) in tree.slots.items()}
        return made
    if isinstance(tree, Instance) and isinstance(tree.payload, Sequence) and tree.payload.type_name == "tuple":
        return tree.cls.call(m, Args([map_tensors(m, item, change) for item in tree.payload.items]))
    if isinstance(tree, Unknown) and tree.sources and not tree.plain:
        return type(tree)(tree.reason, tree.site, (change(shadow_of(m, tree)),))
    return tree


def tree_map_only(m: Machine, args: Args) -> Value:
    return map_tensors(m, args.at(2, "tree"), lambda tensor: args.at(1, "func").call(m, Args([tensor])))
