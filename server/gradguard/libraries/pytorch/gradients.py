"""The graph of a gradient, which a backward with `create_graph=True` records."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from gradguard.autograd.backward import Step
from gradguard.autograd.tensors import Edge, Guess, Node, Operand, Saved, Tensor
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.libraries import table
from gradguard.libraries.facts import SecondOrder
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, fresh

GRADIENT = "grad"
_SEED = "<seed>"


@dataclass
class _Derivative:
    """How one node's gradient, along some of its edges, depends on the forward pass."""

    along: list[Edge]
    reaches: list[Edge] = field(default_factory=list)
    saves: list[Saved] = field(default_factory=list)
    saves_if_seed_needs_grad: list[Saved] = field(default_factory=list)
    saves_seed: bool = False
    reruns: bool = False
    is_linear: bool = False  # it does not depend on what it is the gradient for
    sure: bool = True


class GradientGraph:
    def __init__(self, m: Machine, steps: list[Step], seeds: list[tuple[Operand, Operand]], creates: Cond) -> None:
        """`seeds` pairs each root with the gradient that it was given."""
        self.m, self.tape, self.creates = m, tape_of(m), creates
        self.incoming: dict[Node | None, dict[Node, Edge]] = defaultdict(dict)  # the history of each node's gradient
        self.seeds: dict[Node | None, Operand] = defaultdict(list)
        for roots, seed in seeds:
            for _, root in roots:
                self.seeds[root.base.node] += seed
                history = [Edge(m.logic.both(c, t.base.needs), t.base.node, t, None) for c, t in seed if t.base.node]
                self._send(root.base.node, history, TRUE)
        for step in steps:
            for derivative in _derivatives(step):
                self._differentiate(step, derivative)

    def gradient(self, operand: Operand) -> TensorValue:
        logic, made = self.m.logic, gradient_like(self.m, operand)
        edges = [
            edge._replace(cond=logic.both(cond, edge.cond))
            for cond, tensor in operand
            for edge in self.incoming[tensor.base.node].values()
        ]
        self.tape.attach(made, self._node(edges, TRUE))
        return made

    def _needs(self, edges: list[Edge]) -> Cond:
        needs = FALSE
        for edge in edges:
            needs = self.m.logic.either(needs, edge.cond)
        return needs

    def _node(self, edges: list[Edge], runs: Cond) -> Node | None:
        when = self.tape.simplified(self.m.logic.both(self.m.logic.both(self._needs(edges), runs), self.creates))
        return Node(self.m.here(), self.tape.tick(), GRADIENT, when, edges) if when else None

    def _send(self, to: Node | None, history: list[Edge], cond: Cond) -> None:
        logic, known = self.m.logic, self.incoming[to]
        for edge in history:
            if flows := logic.both(edge.cond, cond):
                earlier = known.get(edge.node)
                known[edge.node] = edge._replace(cond=logic.either(flows, earlier.cond if earlier else FALSE))

    def _differentiate(self, step: Step, derivative: _Derivative) -> None:
        forward, tape = step.node, self.tape
        history = list(self.incoming[forward].values())
        if derivative.reaches or forward.holds:
            node = self._node(history + derivative.reaches, step.runs)
            if node is None:
                return
            node.holds, node.guess, node.builder = node.when, forward.guess, forward.builder
            node.shares = (forward.shares or forward) if derivative.reruns else None
            node.is_linear = derivative.is_linear
            if not derivative.sure and derivative.reaches:
                node.guess = node.guess or Guess("call", forward.operation)
            tracked = self._needs(history)
            for saves, when in ((derivative.saves, TRUE), (derivative.saves_if_seed_needs_grad, tracked)):
                for saved in saves:
                    what = "operand" if saved.what == "result" else saved.what
                    sure = saved.sure and (derivative.sure or forward.guess is not None)
                    tape.save(node, [(saved.cond, saved.tensor)], when, what, sure=sure)
            if derivative.saves_seed:
                tape.save(node, self.seeds[forward], self._needs(derivative.reaches), "input", "grad_outputs")
            history = [Edge(node.when, node, derivative.along[0].tensor, None)]
        elif forward.write:
            self.seeds[derivative.along[0].node] += self.seeds[forward]
        for edge in derivative.along:
            self._send(edge.node, history, edge.cond)


def gradient_like(m: Machine, operand: Operand) -> TensorValue:
    made = fresh(m, GRADIENT, "float")
    if len(operand) == 1:
        like: Tensor = operand[0][1]
        made.rank, made.dtype, made.device = like.rank, like.dtype, like.device
    return made


def _derivatives(step: Step) -> list[_Derivative]:
    node, along = step.node, step.edges
    if not along:
        return []
    if node.operation == GRADIENT and (node.holds or node.saved):
        # A linear one is a product of the gradient that came in and what it reaches.
        alone = along[0] if node.is_linear and len(along) == 1 else None
        others = [edge for edge in node.edges if edge is not alone]
        if alone:
            return [_Derivative(along, others, [], node.saved, is_linear=True, reruns=node.shares is not None)]
        return [_Derivative(along, others, node.saved, reruns=node.shares is not None)]
    facts = _facts(node.row)
    found, probed = [], set()
    for slot, fact in facts.items():
        if own := _edges_in(node, along, (slot,)):
            probed.update(own)
            found.append(_from_table(node, own, fact))
    if rest := [edge for edge in along if edge not in probed]:
        saved = {it.tensor for it in node.saved}
        whole = node.guess is not None or any(it.what == "result" for it in node.saved)
        reaches = [edge for edge in node.edges if whole or edge.tensor in saved]
        found.append(_Derivative(rest, reaches, node.saved, sure=False))
    return found


def _facts(row: str) -> dict[str, SecondOrder]:
    """An in-place form has the derivatives of the plain one."""
    plain = row.replace(".__i", ".__") if row.endswith("__") else row.removesuffix("_")
    return dict(table.second_order(plain)) if row else {}


def _edges_in(node: Node, edges: list[Edge], slots: tuple[str, ...]) -> list[Edge]:
    tensors = {tensor for slot in slots for _, tensor in node.operands.get(slot, ())}
    return [edge for edge in edges if edge.tensor in tensors]


def _from_table(node: Node, along: list[Edge], fact: SecondOrder) -> _Derivative:
    def among(listed: tuple[str | int, ...]) -> list[Saved]:
        has_result = any(isinstance(what, int) for what in listed)
        return [saved for saved in node.saved if saved.what in listed or (saved.what == "result" and has_result)]

    reaches = _edges_in(node, node.edges, fact.reaches)
    is_linear = not any(edge in along for edge in reaches)
    saves, tracked_saves = among(fact.saves), among(fact.saves_if_seed_needs_grad)
    return _Derivative(along, reaches, saves, tracked_saves, _SEED in fact.saves, fact.reruns, is_linear)
