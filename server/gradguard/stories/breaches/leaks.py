"""`graph-leak`: a total or a list keeps the graph of each step, and no backward goes through it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from gradguard.autograd.backward import reachable
from gradguard.autograd.tensors import Backward, Node, Tensor
from gradguard.interpreter.frames import Binding, Pass, Site
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.rules.story import Breach, Story
from gradguard.stories.breaches.course import Course, call_path, describe_backward, grouped, passes, severity_over
from gradguard.stories.breaches.networks import contents, options
from gradguard.stories.breaches.terms import ARITHMETIC
from gradguard.stories.spots import spot_of

RULE = "graph-leak"


class _Kept(NamedTuple):
    site: Site
    tensor: TensorValue  # what is stored
    nodes: list[Node]  # the graphs that this store adds


def stories(course: Course) -> Iterator[Story]:
    leaks, sums = _Leaks(course), cache(_sums)
    looped = (it for it in course.networks.bindings if it.site.loop_pass)
    stores = (it for it in looped if (sums(it.site.node, it.target) or _collects(it)) and _tensors(it.value))
    lines = grouped(((call_path(it.site), sums(it.site.node, it.target)), it) for it in stores)
    for (_, is_sum), bindings in lines.items():
        kept = [it for binding in bindings for it in _kept_by(binding, is_sum)] if len(bindings) > 1 else []
        if len(kept) > 1:
            yield from leaks.of(kept, is_sum)


def _sums(statement: ast.AST, target: ast.AST | None) -> bool:
    if isinstance(statement, ast.AugAssign):
        return isinstance(statement.op, (ast.Add, ast.Sub)) and target is statement.target
    if not (isinstance(statement, ast.Assign) and target):
        return False
    adds = isinstance(statement.value, ast.BinOp) and isinstance(statement.value.op, ast.Add)
    if not (adds or label_of(statement.value) == "cat"):
        return False
    name = ast.unparse(target)
    return any(isinstance(node, type(target)) and ast.unparse(node) == name for node in ast.walk(statement.value))


def _collects(binding: Binding) -> bool:
    target = binding.target
    return target is None or (isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Constant))


def _tensors(value: Value, depth: int = 1) -> list[TensorValue]:
    """Those that have a graph of their own."""
    found = []
    for option in options(value):
        if isinstance(option, TensorValue) and option.base.needs and not option.base.leaf:
            found.append(option)
        elif isinstance(option, (Sequence, Mapping)) and depth:
            found += [tensor for part in option.parts() for tensor in _tensors(part, depth - 1)]
    return found


def _kept_by(binding: Binding, is_sum: bool) -> Iterator[_Kept]:
    site = binding.site
    for tensor in _tensors(binding.value, 0 if is_sum else 1):
        if tensor.base.node is None or tensor.base.lineage is None:
            continue
        if not is_sum:
            yield _Kept(site, tensor, [tensor.base.node])
            continue
        inside, own = set(ast.walk(site.node)), []
        for node in (pending := [tensor.base.node]):
            if node.site.node in inside and node.operation in {*ARITHMETIC, "cat"} and node not in own:
                own.append(node)
                pending += [edge.node for edge in node.edges]
        here = [node for node in own if node.site.loop_pass is site.loop_pass]
        added = [edge.node for node in here for edge in node.edges if edge.node not in own]
        if added:
            yield _Kept(site, tensor, added)


class _Leaks:
    def __init__(self, course: Course) -> None:
        self.course = course
        self.graph = cache(lambda node: {it for it in reachable([node]) if it.edges})

    def of(self, kept: list[_Kept], is_sum: bool) -> Iterator[Story]:
        course = self.course
        for first, second, step in self._pairs(kept, is_sum):
            within = [it for site, it in course.backwards if any(step is other for other in passes(site))]
            own = self._graph_of(first.nodes)
            backward = next((it for it in within if not own.isdisjoint(self._graph_of(_roots(it)))), None)
            if backward is None and (within or not self._runs_afresh(first, second, step)):
                return
            if not is_sum and _is_trimmed(first.site, step):
                return
            if self._is_used(kept, step, is_sum) or not course.sees_every_backward:
                return
            together = [first, *(it for it in kept[kept.index(second) :] if self._holds_both(first, it, is_sum))]
            apart = (found.started for it in together for found in [_pass_between(first.site, it.site)] if found)
            since = min(apart)
            together = list({it.site: it for it in together}.values())
            if spot := spot_of(first.site):
                caller = first.site
                while caller.frame.started > step.started and caller.frame.called_from:
                    caller = caller.frame.called_from
                yield Story(
                    RULE,
                    severity_over((it.site for it in together), since),
                    backward=describe_backward(backward) if backward else None,
                    detail="sum" if is_sum else "list",
                    cause=spot_of(first.nodes[-1].site),
                    use=spot_of(caller) if caller is not first.site else None,
                    breach=Breach(spot),
                )
            return

    def _pairs(self, kept: list[_Kept], is_sum: bool) -> Iterator[tuple[_Kept, _Kept, Pass]]:
        """Each store with the next one into the same total or container: one line may serve one for each key."""
        for index, first in enumerate(kept):
            second = next((it for it in kept[index + 1 :] if self._holds_both(first, it, is_sum)), None)
            if second and (step := _pass_between(first.site, second.site)):
                yield first, second, step

    @cached_property
    def _holders(self) -> dict[TensorValue, list[Value]]:
        """The containers that are not bounded."""
        values = contents({it.value for it in self.course.networks.bindings if not isinstance(it.value, TensorValue)})
        containers = (it for it in values if isinstance(it, (Sequence, Mapping)) and not getattr(it, "limit", None))
        return grouped((tensor, container) for container in containers for tensor in _tensors(container, 2))

    @cached_property
    def _filled(self) -> dict[object, Tensor]:
        """The tensor that each `curve[step] = loss` fills. It holds the graphs as a list would."""
        writes = (it for it in self.course.tape.writes if it.action.operation == "__setitem__" and it.grad_enabled)
        return {_turn(it.action.site): it.tensor.base for it in writes if it.tensor.base.needs}

    def _graph_of(self, nodes: list[Node]) -> set[Node]:
        return set().union(*map(self.graph, nodes))

    def _holds_both(self, first: _Kept, second: _Kept, is_sum: bool) -> bool:
        if is_sum:
            total = second.tensor.base.node
            return total is not None and any(node in self.graph(total) for node in first.nodes if node.edges)
        if (filled := self._filled.get(_turn(first.site))) and filled is self._filled.get(_turn(second.site)):
            return True
        shared = set(self._holders.get(first.tensor, ())).intersection(self._holders.get(second.tensor, ()))
        return bool(shared) and first.tensor is not second.tensor

    def _runs_afresh(self, first: _Kept, second: _Kept, step: Pass) -> bool:
        """With no backward, a loop over batches is told by each of many passes running the same weights anew."""
        course = self.course
        weights = [frozenset().union(*map(course.leaves_behind, it.nodes)) for it in (first, second)]
        is_apart = self._graph_of(first.nodes).isdisjoint(self._graph_of(second.nodes))
        is_long = any(it.loop is step.loop and it.weight > 1 for it in passes(second.site))
        # A count, as of classes or of samples, belongs to one forward pass.
        counted = getattr(step.loop, "iter", None)
        if isinstance(counted, ast.Call) and label_of(counted) == "range" and len(counted.args) == 1:
            return False
        return is_long and is_apart and any(leaf.relation == "parameter" for leaf in weights[0] & weights[1])

    def _is_used(self, kept: list[_Kept], step: Pass, is_sum: bool) -> bool:
        """By a backward after the pass that kept it, or by code that was not followed."""
        for it in kept:
            own = next((found for found in passes(it.site) if found.loop is step.loop), None)
            stored = it.tensor.base.node
            graph = self._graph_of(it.nodes)
            if it.tensor.memory.exposures and any(
                gap.gap.site.time > it.site.time for gap in it.tensor.memory.exposures
            ):
                return True
            for backward in self.course.tape.backwards:
                if backward.site is None or backward.site.time < it.site.time:
                    continue
                needed = self._graph_of(_roots(backward))
                is_later = not any(own is found for found in passes(backward.site))
                if (is_later and not needed.isdisjoint(graph)) or (is_sum and stored in needed):
                    return True
        return False


def _is_trimmed(site: Site, step: Pass) -> bool:
    """The loop takes old items out again, or writes over them. The passes that were run are too few to show that."""
    store = site.node.targets[0] if isinstance(site.node, ast.Assign) else getattr(site.node, "target", site.node)
    if isinstance(store, ast.Subscript) and any(isinstance(it, ast.Mod) for it in ast.walk(store.slice)):
        return True
    holder = getattr(getattr(store, "func", store), "value", store)
    function = site.frame.function if site.frame.started > step.started else None
    for node in ast.walk(function.node if function else step.loop):
        match node:
            case (
                ast.Attribute(shortened, "pop" | "popleft")
                | ast.Subscript(shortened, _, ast.Del())
                | ast.Assign([shortened], ast.Subscript(_, ast.Slice()))
            ):
                if ast.unparse(shortened) == ast.unparse(holder):
                    return True
    return False


def _turn(site: Site) -> object:
    return site.frame, getattr(site.node, "lineno", None), id(site.loop_pass)


def _roots(backward: Backward) -> list[Node]:
    return [node for _, node in backward.roots if node]


def _pass_between(first: Site, second: Site) -> Pass | None:
    """The first one's pass of the outermost loop in which the two differ."""
    later = {(it.loop, it.started): it for it in passes(second)}
    return next((it for it in reversed(passes(first)) if later.get((it.loop, it.started), it) is not it), None)
