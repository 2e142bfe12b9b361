"""What each backward teaches the weights that are stepped after it, for judging a fix that changes training."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gradguard.autograd.tensors import Edge, Node, Tensor, Write
from gradguard.interpreter.frames import Site


class BackwardPass(NamedTuple):
    site: Site
    time: int
    roots: list[Node]
    leaves: list[Tensor]
    restarted: list[Tensor]  # the leaves that had no gradient before it
    inputs: list[Node] | None  # of `autograd.grad`, if they need grad


class Lesson(NamedTuple):
    """Of one backward, towards its own leaves: those of the next step, or the inputs of `autograd.grad`."""

    edges: int  # of the graph that lead there
    current: int | None  # those of them that are not behind an earlier step; None if there was none
    uses: frozenset[tuple[int, str]]  # each leaf, with each operation that passes it a gradient
    inputs: int


class Lessons:
    def __init__(self, passes: list[BackwardPass], writes: list[Write], identity: Callable[[Tensor], int]) -> None:
        self._passes, self._identity = passes, identity
        by_hand = [write for write in writes if write.tensor.origin().leaf and not write.grad_enabled]
        self._steps = [write for write in writes if write.action.form == "step"] or by_hand

    def each(self) -> tuple[Lesson, ...]:
        lessons = []
        latest: dict[Node, int] = {}  # when each leaf was last trained
        steps = iter(self._steps)
        step = next(steps, None)
        for backward in self._passes:
            while step is not None and step.time < backward.time:
                latest |= dict.fromkeys(filter(None, [step.tensor.origin().node]), step.time)
                step = next(steps, None)
            own = self._own(backward)
            since = max((latest[node] for node in own if node in latest), default=None)
            edges = _edges_to(own, backward.roots, 0)
            uses = frozenset(
                (self._identity(b.owner), a.operation) for a, b in edges if b.owner and not backward.inputs
            )
            current = None if since is None else len(_edges_to(own, backward.roots, since))
            lessons.append(Lesson(len(edges), current, uses, len(backward.inputs or ())))
            if backward.inputs is None:
                latest |= dict.fromkeys(own, backward.time)
        return tuple(lessons)

    def teachers(self) -> dict[int, frozenset[str]]:
        """For each leaf, the code of the backwards whose gradients some step of it used."""
        events: list[BackwardPass | Write] = [*self._passes, *self._steps]
        pending: dict[Tensor, set[str]] = defaultdict(set)
        used: dict[int, frozenset[str]] = defaultdict(frozenset)
        for event in sorted(events, key=lambda event: event.time):
            if isinstance(event, Write):
                if (leaf := event.tensor.origin()).node:
                    used[self._identity(leaf)] |= pending[leaf]
            elif event.inputs is None:
                for leaf in event.restarted:
                    pending[leaf].clear()
                code = ast.unparse(getattr(event.site.node, "func", ast.Pass()))
                for leaf in event.leaves:
                    pending[leaf].add(code)
        return dict(used)

    def foreign_edges(self, faulty: set[Node]) -> Iterator[tuple[BackwardPass, Node, Edge]]:
        """Where each backward leaves what trains its own leaves, for a graph that holds one of these nodes."""
        for backward in self._passes:
            own = {node for node, _ in _edges_to(self._own(backward), backward.roots, 0)}
            foreign = (faulty | {node for node, _ in _edges_to(faulty, backward.roots, 0)}) - own
            for node in sorted(own, key=lambda node: node.time):
                yield from ((backward, node, edge) for edge in node.edges if edge.node in foreign)

    def _own(self, backward: BackwardPass) -> set[Node]:
        if backward.inputs is not None:
            return set(backward.inputs)
        later = [step for step in self._steps if step.time > backward.time]
        end = next((each.time for each in self._passes if later and each.time > later[0].time), float("inf"))
        reached = set(backward.leaves)
        if not later and sum(each.site.node is backward.site.node for each in self._passes) == 1:
            return {leaf.node for leaf in reached if leaf.node}  # its gradients are there to be read
        for steps in ([step for step in later if step.time < end], self._steps):
            if own := reached.intersection(step.tensor.origin() for step in steps):
                break
        return {leaf.node for leaf in own or (() if self._steps else reached) if leaf.node}


def nodes_above(target: Node, roots: list[Node]) -> set[Node]:
    """Those through which a gradient goes from the roots to the target."""
    return {node for node, _ in _edges_to({target}, roots, target.time)}


def _edges_to(targets: set[Node], roots: list[Node], since: int) -> list[tuple[Node, Node]]:
    """Through nodes that were made after that time."""
    seen = {root for root in roots if root.time >= since}
    pending = list(seen)
    while pending:
        found = {edge.node for edge in pending.pop().edges if edge.node.time >= since} - seen
        pending += found
        seen |= found
    leading, edges = set(targets), []
    for node in sorted(seen, key=lambda node: node.time):
        if useful := [(node, edge.node) for edge in node.edges if edge.node in leading]:
            leading.add(node)
            edges += useful
    return edges
