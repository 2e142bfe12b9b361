"""Walks the graph from a loss, as PyTorch's engine does, and checks each node that would run."""

from __future__ import annotations

from gradguard.autograd.tape import Tape
from gradguard.autograd.tensors import Backward, Edge, Hazard, Node, Operand, Saved, Tensor, Write
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.limits import LIMITS


def run_backward(
    tape: Tape, roots: Operand, site: Site | None, retains: Cond, inputs: Operand | None = None, accumulate: bool = True
) -> list[Tensor]:
    """Gives the leaves that it reaches. With `inputs`, only the nodes that lead to them run."""
    event = Backward(site, tape.tick(), retains)
    tape.backwards.append(event)
    return _Walk(tape, event, inputs, accumulate).run(roots)


class _Walk:
    def __init__(self, tape: Tape, event: Backward, inputs: Operand | None, accumulate: bool) -> None:
        self.tape, self.logic, self.event, self.accumulate = tape, tape.logic, event, accumulate
        self.wanted = None if inputs is None else {tensor.base.node for _, tensor in inputs}
        self.reach: dict[Node, Cond] = {}
        self.came_by: dict[Node, tuple[Node | None, Edge]] = {}
        self.doubted: set[Node] = set()  # reached only through a call that may cut the graph

    def run(self, roots: Operand) -> list[Tensor]:
        logic, path = self.logic, self.tape.position.path
        for cond, root in roots:
            if root.base.node is not None:
                self._follow(None, Edge(logic.both(cond, root.base.needs), root.base.node, root, None), path)
        nodes = _reachable(list(self.reach))
        needed = self._leading_to_inputs(nodes) if self.wanted is not None else None
        leaves: list[Tensor] = []
        for node in nodes:
            reached = self.reach.get(node)
            if not reached:
                continue
            if node.owner is not None:
                if self.wanted is None or node in self.wanted:
                    leaves.append(node.owner)
                    if self.accumulate:
                        node.owner.has_grad = logic.either(node.owner.has_grad, reached)
                continue
            if runs := logic.both(logic.both(reached, node.when), TRUE if needed is None else needed[node]):
                known = len(self.tape.hazards)
                self._check(node, runs)
                if needed is not None and node.composite and not all(self._leads(edge, needed) for edge in node.edges):
                    for hazard in filter(lambda hazard: hazard.saved, self.tape.hazards[known:]):
                        hazard.doubt = (
                            hazard.doubt or f"`inputs=` leaves in the part of `{node.operation}` that saved it"
                        )
            for edge in node.edges:
                self._follow(node, edge, reached)
        if self.tape.digest:
            self.tape.digest.backward(roots, leaves)
        return leaves

    def _follow(self, node: Node | None, edge: Edge, reached: Cond) -> None:
        if not (cond := self.logic.both(reached, edge.cond)):
            return
        child = edge.node
        doubted = node is not None and (node in self.doubted or (node.guess is not None and node.guess.kind == "may"))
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
        for freed, earlier in node.freed:
            if again := logic.both(freed, runs):
                self._report(Hazard("freed-graph", again, 0, freed_by=earlier), node)
                runs = logic.without(runs, again)
        for saved in node.saved:
            if saved.tensor.memory.writes and saved.tensor.memory.writes[-1].time > saved.time:
                for write in _writes_after(saved):
                    self._check_version(node, saved, write, runs)
        if self.event.site and (frees := logic.without(logic.both(runs, node.holds), self.event.retains)):
            node.freed.append((frees, self.event))

    def _check_version(self, node: Node, saved: Saved, write: Write, runs: Cond) -> None:
        cond = self.logic.both(self.logic.both(runs, saved.cond), write.cond)
        if not cond:
            return
        action, detail = write.action, None
        if action.uncounted or write.tensor.counter is not saved.tensor.counter:
            rule, detail = "silent-write", action.uncounted or write.tensor.uncounted or saved.tensor.uncounted
        elif saved.unchecked:
            rule, detail = "silent-write", "checkpoint"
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


def _reachable(roots: list[Node]) -> list[Node]:
    """Latest first: the engine's order."""
    seen, pending = set(roots), roots
    while pending:
        for edge in pending.pop().edges:
            if edge.node not in seen:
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
