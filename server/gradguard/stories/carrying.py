"""Finds the line that carries an old graph over into a later loss."""

from __future__ import annotations

import ast

from gradguard.autograd.tensors import Edge, Hazard, Node, Tensor
from gradguard.interpreter.frames import Binding, Frame, Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value
from gradguard.rules.story import Carry
from gradguard.stories.spots import argument_spot, spot_of, users_site

MAX_OTHERS = 6


def crossing(hazard: Hazard) -> tuple[Node | None, Edge, Site] | None:
    """The edge from the new graph into the old, and the step or backward that made it old."""
    if hazard.freed_by is not None:
        time, event = hazard.freed_by.time, hazard.freed_by.site
    elif hazard.write is not None:
        time, event = hazard.write.time, hazard.write.action.site
    else:
        return None
    backward = hazard.backward and hazard.backward.site
    for node, edge in hazard.route if event else ():
        # What an earlier pass made after the event is old too.
        if event and (edge.node.time < time or (backward and _crosses_passes(edge.node.site, event, backward))):
            return node, edge, event
    return None


def describe_carry(m: Machine, hazard: Hazard) -> Carry | None:
    found = crossing(hazard)
    if found is None:
        return None
    node, edge, event = found
    use = node.site if node else hazard.backward.site if hazard.backward else None
    tensors = _with_parents(edge.tensor)
    oldest = min(tensor.site.time for tensor in tensors)
    bindings = [
        binding
        for binding in m.bindings
        if oldest <= binding.site.time <= (use.time if use else m.steps) and users_site(binding.site) is binding.site
        if _holds(binding.value, [tensor for tensor in tensors if tensor.site.time <= binding.site.time])
    ]
    stack = _stack(use)
    if use and edge.node.site.time > event.time:
        earlier = (binding.site.time for binding in bindings if _crosses_passes(binding.site, event, use))
        event = event._replace(time=max(earlier, default=event.time))
    # If it is given a name again after the event, it was fetched from whatever kept it.
    if any(binding.site.time > event.time for binding in bindings):
        stores = [b for b in bindings if not isinstance(b.target, ast.Name) and b.site.time <= event.time]
        stack = set() if stores else stack
    ranked = sorted(bindings, key=lambda binding: _rank(binding, tensors, event, stack), reverse=True)
    sites = [(binding.site, binding.target) for binding in ranked]
    if (write := edge.node.write) and write.action.form in ("item", "augmented", "method"):
        target = write.action.target or getattr(write.action.site.node, "target", None)
        sites.insert(0, (write.action.site, target if isinstance(target, ast.AST) else None))
    sites.append((edge.tensor.origin().site, None))
    spots = [(spot, target) for site, target in sites if (spot := spot_of(site))]
    if not spots:
        return None
    spot, target = spots[0]
    others = {other.place: other for other, _ in spots[1:] if other.place != spot.place}
    return Carry(
        spot,
        _name(target, sites[0][0].node),
        spot_of(node.site) if node else None,
        argument_spot(node.site, edge.argument, node.called_as) if node else None,
        tuple(others.values())[:MAX_OTHERS],
        use is not None and _crosses_passes(edge.node.site, event, use),
    )


def _name(target: ast.AST | None, statement: ast.AST) -> str | None:
    if target is None and isinstance(statement, ast.Call) and isinstance(statement.func, ast.Attribute):
        target = statement.func.value if statement.func.attr in ("append", "extend", "insert", "appendleft") else None
    return ast.unparse(target) if target else None


def _with_parents(tensor: Tensor | None) -> list[Tensor]:
    chain = []
    while tensor is not None:
        chain.append(tensor)
        tensor = tensor.parent if tensor.relation == "view" else None
    return chain


def _holds(value: Value, tensors: list[Tensor], depth: int = 3, through_lists: bool = True) -> bool:
    if isinstance(value, Tensor):
        return value in tensors
    if isinstance(value, Unknown) and any(note in tensors for note in value.notes.values() if isinstance(note, Tensor)):
        return True
    if not depth or not tensors or isinstance(value, (Const, Unknown)) or _is_callable_object(value):
        return False
    if not through_lists and value.type_name in ("list", "deque"):
        return False
    return any(_holds(part, tensors, depth - 1, through_lists) for part in value.parts())


def _is_callable_object(value: Value) -> bool:
    return any("__call__" in cls.members for cls in getattr(getattr(value, "cls", None), "mro", ()))


def _stack(site: Site | None) -> set[Frame]:
    frames: set[Frame] = set()
    while site is not None:
        frames.update((site.frame, site.frame.module.frame))
        site = site.frame.called_from
    return frames


def _rank(binding: Binding, tensors: list[Tensor], event: Site, stack: set[Frame]) -> tuple[bool, bool, bool, int]:
    """What kept it past the event: a store into an object, or a variable of a function that is still running."""
    lasts = not isinstance(binding.target, ast.Name) or binding.site.frame in stack
    before = lasts and binding.site.time <= event.time
    return before, lasts, _holds(binding.value, tensors, through_lists=False), binding.site.time


def _crosses_passes(made: Site, event: Site, use: Site) -> bool:
    around_made, current = set(), made.loop_pass
    while current is not None:
        around_made.add(id(current))
        current = current.outer
    current = use.loop_pass
    while current is not None:
        if id(current) not in around_made and current.started <= event.time:
            return True
        current = current.outer
    return False
