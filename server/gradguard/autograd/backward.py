"""Walks the graph from a loss, as PyTorch's engine does, and checks each node that would run."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from gradguard.autograd.tape import Tape
from gradguard.autograd.tensors import Action, Backward, Edge, Hazard, Node, Operand, Saved, Tensor, Write
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.limits import LIMITS


class Step(NamedTuple):
    """A node that ran, and the edges along which it sent a gradient."""

    node: Node
    runs: Cond
    edges: list[Edge]


def run_backward(
    tape: Tape, roots: Operand, site: Site | None, retains: Cond, inputs: Operand | None = None, accumulate: bool = True
) -> list[Tensor]:
    """Gives the leaves that it reaches."""
    walk = Walk(tape, site, retains, inputs, accumulate)
    walk.run(roots)
    return walk.leaves


class Walk:
    """One backward. With `inputs`, only the nodes that lead to them run."""

    def __init__(
        self,
        tape: Tape,
        site: Site | None,
        retains: Cond,
        inputs: Operand | None = None,
        accumulate: bool = True,
        creates: Cond = FALSE,
    ) -> None:
        self.tape, self.logic, self.accumulate, self.creates = tape, tape.logic, accumulate, creates
        self.event = Backward(site, tape.tick(), retains, accumulates=accumulate)
        tape.backwards.append(self.event)
        self.wanted = None if inputs is None else {tensor.base.node for _, tensor in inputs}
        self._asked = [tensor for _, tensor in inputs or ()]
        self.inputs = None if accumulate else inputs
        self.reach: dict[Node, Cond] = {}
        self.came_by: dict[Node, tuple[Node | None, Edge]] = {}
        self.joins: set[Node] = set()  # reached along several edges
        self.doubted: set[Node] = set()  # reached only through a call that may cut the graph
        self.leaves: list[Tensor] = []
        self.restarted: list[Tensor] = []  # those of them that had no gradient
        self.steps: list[Step] = []  # kept where the gradients get a graph

    def run(self, roots: Operand) -> None:
        self.event.roots = tuple((root, root.base.node) for _, root in roots)
        both = self.logic.both
        if self.wanted and roots:
            # A view that was taken after the loss was computed is no part of its graph.
            last = max(max(root.born, node.time if node else 0) for root, node in self.event.roots)
            self.wanted = {it.base.node for it in self._asked if it is it.base or it.born <= last}
        self.follow([Edge(both(cond, it.base.needs), it.base.node, it, None) for cond, it in roots if it.base.node])
        if self.tape.digest:
            self.tape.digest.backward(roots, self.leaves, self.restarted, self.inputs, self.event.time)

    def follow(self, roots: list[Edge]) -> None:
        logic, path = self.logic, self.tape.position.path
        for root in roots:
            self._follow(None, root, path)
        nodes = reachable(list(self.reach))
        needed = self._leading_to_inputs(nodes) if self.wanted is not None else None
        for node in nodes:
            reached = self.reach.get(node)
            if not reached:
                continue
            if node.owner is not None:
                if self.wanted is None or node in self.wanted:
                    self._run_hooks(node, reached, before=True)
                    self._deliver(node.owner, reached)
                continue
            if runs := logic.both(logic.both(reached, node.when), TRUE if needed is None else needed[node]):
                self._run_node(node, runs, needed)
            for edge in node.edges:
                self._follow(node, edge, reached)

    def only_source(self, node: Node) -> Node | None:
        """The one node from which it gets its gradient, if there is one."""
        return None if node in self.joins else self.came_by[node][0]

    def _deliver(self, leaf: Tensor, reached: Cond) -> None:
        """Where there is a gradient already, the new one is added to it in place."""
        self.leaves.append(leaf)
        if not self.accumulate:
            return
        self.event.delivered[leaf] = reached
        if not leaf.has_grad:
            self.restarted.append(leaf)
        adds = self.logic.without(self.logic.both(reached, leaf.has_grad), self.creates)
        if leaf.grad is not None and adds and self.event.site:
            self.tape.write([(adds, leaf.grad)], Action(self.event.site, "library", "backward", unrecorded=True))
        leaf.has_grad = self.logic.either(leaf.has_grad, reached)

    def _run_node(self, node: Node, runs: Cond, needed: dict[Node, Cond] | None) -> None:
        self._run_hooks(node, runs, before=True)
        known = len(self.tape.hazards)
        self._check(node, runs)
        leading = node.edges if needed is None else [edge for edge in node.edges if self._leads(edge, needed)]
        is_cut = node.composite and len(leading) < len(node.edges)
        if is_cut:
            self._doubt_saves(node, known)
        for saved in node.saved:
            if saved.tensor.memory.imagined:
                check = partial(self._check_imagined, node, saved, runs, is_cut)
                self.tape.put_off.setdefault(saved.tensor.memory, []).append(check)
        if self.creates:
            self.steps.append(Step(node, runs, leading))
        self._run_hooks(node, runs, before=False)

    def _doubt_saves(self, node: Node, first_hazard: int) -> None:
        for hazard in filter(lambda hazard: hazard.saved, self.tape.hazards[first_hazard:]):
            hazard.doubt = hazard.doubt or f"`inputs=` leaves in the part of `{node.operation}` that saved it"

    def _check_imagined(self, node: Node, saved: Saved, runs: Cond, is_cut: bool, write: Write) -> None:
        if saved.time < write.time <= (saved.recomputed_after or self.event.time):
            known = len(self.tape.hazards)
            self._check_version(node, saved, write, runs)
            if is_cut:
                self._doubt_saves(node, known)

    def _run_hooks(self, node: Node, runs: Cond, before: bool) -> None:
        for comes_first, hook in node.hooks:
            if comes_first == before:
                hook(self, runs)

    def _follow(self, node: Node | None, edge: Edge, reached: Cond) -> None:
        if not (cond := self.logic.both(reached, edge.cond)):
            return
        child = edge.node
        doubted = node is not None and (node in self.doubted or (node.guess is not None and node.guess.kind == "may"))
        if child in self.reach:
            self.joins.add(child)
        if child not in self.reach or (child in self.doubted and not doubted):
            self.came_by[child] = (node, edge)
            (self.doubted.add if doubted else self.doubted.discard)(child)
        self.reach[child] = self.logic.either(self.reach.get(child, FALSE), cond)

    def _leads(self, edge: Edge, needed: dict[Node, Cond]) -> Cond:
        return TRUE if edge.node in (self.wanted or ()) else needed.get(edge.node, FALSE)

    def _leading_to_inputs(self, nodes: list[Node]) -> dict[Node, Cond]:
        needed: dict[Node, Cond] = {}
        for node in reversed(nodes):
            cond = FALSE
            for edge in node.edges:
                cond = self.logic.either(cond, self.logic.both(edge.cond, self._leads(edge, needed)))
            needed[node] = cond
        return needed

    def _check(self, node: Node, runs: Cond) -> None:
        logic = self.logic
        if (write := node.write) and write.tensor.expanded and write.action.overlap_needs_backward:
            cause = write.tensor.expanded.site
            self._report(Hazard("overlap", runs, 0, write.tensor, write, detail="expanded", cause=cause), node)
        for freed, earlier in (node.freed + node.shares.freed) if node.shares else node.freed:
            if earlier is not self.event and (again := logic.both(freed, runs)):
                self._report(Hazard("freed-graph", again, 0, freed_by=earlier), node)
                runs = logic.without(runs, again)
        for saved in node.saved:
            if saved.tensor.memory.writes and saved.tensor.memory.writes[-1].time > saved.time:
                for write in _writes_after(saved):
                    self._check_version(node, saved, write, runs)
        if self.event.site and (frees := logic.without(logic.both(runs, node.holds), self.event.retains)):
            node.freed.append((frees, self.event))
            if node.shares:
                node.shares.freed.append((frees, self.event))

    def _check_version(self, node: Node, saved: Saved, write: Write, runs: Cond) -> None:
        cond = self.logic.both(self.logic.both(runs, saved.cond), write.cond)
        if not cond:
            return
        action, detail = write.action, None
        if action.uncounted or write.tensor.counter is not saved.tensor.counter:
            rule, detail = "silent-write", action.uncounted or write.tensor.uncounted or saved.tensor.uncounted
        elif saved.unchecked:
            rule, detail = "silent-write", saved.unchecked
        else:
            updates = write.tensor.origin().leaf or write.tensor.origin().relation == "parameter"
            updates = (
                updates and action.form != "flag" and not self.logic.both(write.grad_enabled, write.tensor.base.leaf)
            )
            rule = "stale-graph" if updates or action.form in ("step", "load") else "saved-modified"
        self._report(Hazard(rule, cond, 0, write.tensor, write, saved, detail=detail), node)

    def _report(self, hazard: Hazard, node: Node) -> None:
        route, step = [], self.came_by[node]
        while True:
            route.append(step)
            if step[0] is None:
                break
            step = self.came_by[step[0]]
        hazard.time, hazard.node, hazard.backward, hazard.route = self.event.time, node, self.event, tuple(route[::-1])
        self.tape.report(hazard)


def reachable(roots: list[Node], since: int = -1) -> list[Node]:
    """Latest first: the engine's order. Nodes older than `since` are left out."""
    seen, pending = set(roots), roots
    while pending:
        for edge in pending.pop().edges:
            if edge.node not in seen and edge.node.time >= since:
                seen.add(edge.node)
                pending.append(edge.node)
    return sorted(seen, key=lambda node: node.time, reverse=True)


def _writes_after(saved: Saved) -> list[Write]:
    until = saved.recomputed_after
    later: list[Write] = []
    for write in reversed(saved.tensor.memory.writes):
        if write.time < saved.time or len(later) == LIMITS.writes_checked:
            break
        if until is None or write.time < until:
            later.append(write)
    return later[::-1]
