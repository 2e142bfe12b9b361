"""How a piece of code could name the places, in the objects that it can see, where a graph is kept."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from gradguard.interpreter.choices import options_of
from gradguard.interpreter.frames import Frame
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.limits import LIMITS


class Holder(NamedTuple):
    """`model[1].state` is the field "state" of the owner "model[1]", which is a Reader."""

    expression: str
    owner: str
    field: str
    owner_class: str


def holders(frame: Frame) -> Iterator[Holder]:
    """Each object once, by its shortest name."""
    scopes: list[Frame] = [frame]
    while scopes[-1].parent is not None:
        scopes.append(scopes[-1].parent)
    visible = {name: value for scope in reversed(scopes) for name, value in scope.names.items() if name.isidentifier()}
    pending, seen = deque(visible.items()), set[Value]()
    while pending and len(seen) < LIMITS.items:
        name, value = pending.popleft()
        for _, owner in options_of(value):
            if owner in seen or not isinstance(owner, Instance | Sequence | Mapping):
                continue
            seen.add(owner)
            for suffix, field, held in _slots(owner):
                if field and _holds_graph(held):
                    yield Holder(name + suffix, name, field, owner.cls.name if isinstance(owner, Instance) else "")
                pending.append((name + suffix, held))


def _slots(owner: Value | None) -> Iterator[tuple[str, str, Value]]:
    """The code that takes each part, and the part's name if it can be assigned by one."""
    if isinstance(owner, Instance):
        is_fixed = isinstance(owner.payload, Sequence) and owner.payload.type_name == "tuple"
        for name, held in owner.attributes.items():
            if name.isidentifier():
                yield f".{name}", "" if is_fixed else name, held
        yield from _slots(owner.payload)
    elif isinstance(owner, Sequence) and owner.exact and owner.runs is None:
        yield from ((f"[{index}]", "", item) for index, item in enumerate(owner.items))
    elif isinstance(owner, Mapping):
        for key, held in owner.slots.values():
            if isinstance(key, Const) and isinstance(key.value, str) and key.value.isidentifier():
                yield f'["{key.value}"]', key.value, held


def _holds_graph(value: Value, depth: int = 4) -> bool:
    if isinstance(value, TensorValue):
        return value.base.node is not None and value.base.node.owner is None and bool(value.base.needs)
    if not depth or (isinstance(value, Instance) and not isinstance(value.payload, Sequence | Mapping)):
        return False
    return isinstance(value, Sequence | Mapping | Instance | Unknown) | (len(options_of(value)) > 1) and any(
        _holds_graph(part, depth - 1) for part in value.parts()
    )
