"""Records what PyTorch would: nodes, saves and writes, and the writes that it refuses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from gradguard.autograd.digest import Digest
from gradguard.autograd.ledger import Ledger
from gradguard.autograd.lineage import OVERWRITES, Cut, Lineage, Link, link_to
from gradguard.autograd.tensors import (
    Action,
    Argument,
    Backward,
    Edge,
    Exposure,
    Hazard,
    Memory,
    Node,
    Operand,
    Restriction,
    Saved,
    Tensor,
    Write,
)
from gradguard.interpreter.conditions import FALSE, TRUE, Cond, Logic
from gradguard.interpreter.frames import Site
from gradguard.interpreter.gaps import Gap

T = TypeVar("T", bound=Tensor)
Sources = list[tuple[Argument, Operand]]


class Position(Protocol):
    """Where the program is."""

    logic: Logic
    path: Cond

    def here(self) -> Site: ...


class Tape:
    def __init__(self, position: Position) -> None:
        self.position, self.logic = position, position.logic
        self.clock = 0
        self.grad_enabled: Cond = TRUE
        self.inference_mode: Cond = FALSE
        self.writes: list[Write] = []
        self.saves: list[Saved] = []
        self.backwards: list[Backward] = []
        self.hazards: list[Hazard] = []
        self.exposures: list[Exposure] = []
        self.put_off: dict[Memory, list[Callable[[Write], None]]] = {}  # each backward's checks of imagined writes
        self.changes = 0  # counts what a later backward could meet: new nodes, and writes to what is saved or trained
        self.contested = False  # something that was saved has been written
        self.digest: Digest | None = None
        self.packs: Callable[[Tensor], Operand] | None = None  # what saved-tensor hooks keep of a tensor
        self.ledger = Ledger()
        self.keeps_lineage = False  # only a script shows that a gradient never arrives
        self.grad_switch: Site | None = None  # what turned gradients off

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def create(self, kind: type[T], operation: str, family: str | None = None, rank: int | None = None) -> T:
        self.clock += 1
        tensor = kind(self.position.here(), self.clock, operation)
        tensor.family, tensor.rank, tensor.inference = family, rank, self.inference_mode
        return tensor

    def view(self, parent: T, operation: str) -> T:
        self.clock += 1
        view = type(parent)(self.position.here(), self.clock, operation, parent)
        if parent.restriction and self.grad_enabled:
            self._check_rebased(TRUE, parent, parent.restriction)
        if self.grad_enabled != TRUE and not self.logic.both(self.grad_enabled, self.position.path):
            tracked = (
                parent.restriction.of if parent.restriction and parent.restriction.sort == "no-grad" else parent.base
            )
            view.base, view.restriction = view, Restriction("no-grad", view.site, tracked)
            view.lineage = self.lineage(operation, [link_to(parent)])
            if view.lineage:  # such a view says that it needs grad, so a backward from it runs, and leads nowhere
                view.lineage.is_known = False
        return view

    def detach(self, parent: T, operation: str = "detach", cut: Cut | None = "detach") -> T:
        alias = type(parent)(self.position.here(), self.tick(), operation, parent)
        alias.base, alias.relation, alias.restriction, alias.sizes = alias, "detach", None, parent.sizes
        alias.lineage = self.lineage(operation, [link_to(parent, cut=cut)])
        return alias

    def lineage(self, operation: str, links: list[Link]) -> Lineage | None:
        """Of what is computed here, in the present grad mode."""
        if not self.keeps_lineage:
            return None
        if self.grad_enabled == TRUE or self.logic.meets(self.grad_enabled, self.position.path):
            return Lineage(self.position.here(), operation, links)
        links = [link if link.cut else link._replace(cut="no-grad") for link in links]
        return Lineage(self.position.here(), operation, links, self.grad_switch)

    def blend(self, target: Operand, operation: str, others: list[Link]) -> None:
        """The lineage of a write. It comes before `write`, which replaces the earlier graph."""
        for cond, tensor in target if self.keeps_lineage else ():
            base = tensor.base
            if operation == "copy_" or (tensor.uncounted and any(link.node for link in others)):
                self.pour(tensor.origin(), others)
            if not (base.leaf or base.relation == "parameter"):
                own = link_to(base, cut="overwritten" if operation in OVERWRITES and tensor is base else None)
                added = [link._replace(cond=self.logic.both(cond, link.cond)) for link in others]
                new = self.lineage(operation, added)
                if new is not None:
                    base.lineage = Lineage(new.site, operation, [own, *new.links], new.switch)

    def pour(self, leaf: Tensor, given: list[Link]) -> None:
        """A leaf takes these values, without their graphs. Outside a loop that only sets where training starts."""
        if leaf.leaf and leaf.lineage and (site := self.position.here()).loop_pass:
            links = [link._replace(cut="poured") for link in given if link.node is not leaf.node]
            leaf.lineage = Lineage(site, "poured", links)

    def require_grad(self, tensor: Tensor, needs: Cond) -> None:
        """`requires_grad_`, on the current path."""
        logic, path, base = self.logic, self.position.path, tensor.base
        if base.node is not None and base.node.owner is None and base.needs:
            return  # not a leaf
        if base is not tensor and base.needs:
            return
        tensor.base, tensor.restriction, tensor.lineage = tensor, None, base.lineage
        self.changes += 1
        if tensor.node is None or tensor.node.owner is None:
            tensor.node = Node(tensor.site, tensor.born, "leaf", TRUE, [])
            tensor.node.owner, tensor.node.builder = tensor, self.position.here()
            if self.digest:
                self.digest.identity(tensor)
        if (earlier := tensor.lineage) is not None:
            if earlier.operation == "frozen" and needs:
                self.ledger.thawed.setdefault(tensor, (earlier.site, self.position.here()))
            earlier = earlier.links[0].source if earlier.operation == "frozen" else earlier
            is_frozen = not needs and (tensor.needs or tensor.relation == "parameter")
            frozen = [Link(TRUE, earlier, tensor.node, "frozen")]
            tensor.lineage = Lineage(self.position.here(), "frozen", frozen) if is_frozen else earlier
        tensor.needs = tensor.leaf = needs if tensor.born == self.clock else logic.select(path, needs, tensor.needs)

    def needs(self, operand: Operand) -> Cond:
        if len(operand) == 1:
            return operand[0][1].base.needs
        result = FALSE
        for cond, tensor in operand:
            result = self.logic.either(result, self.logic.both(cond, tensor.base.needs))
        return self.simplified(result)

    def simplified(self, cond: Cond) -> Cond:
        if cond <= TRUE:
            return cond
        logic, path = self.logic, self.position.path
        return TRUE if logic.implies(path, cond) else cond if logic.meets(path, cond) else FALSE

    def record(self, operation: str, sources: Sources) -> Node | None:
        """A node, if grad mode is on and some source needs grad."""
        logic, enabled = self.logic, self.grad_enabled
        if not enabled:
            return None
        edges, needs = [], FALSE
        for argument, operand in sources:
            for cond, tensor in operand:
                base = tensor.base
                if base.node is not None and (flows := logic.both(cond, base.needs)):
                    edges.append(Edge(flows, base.node, tensor, argument))
                    needs = logic.either(needs, flows)
                if tensor.restriction:
                    self._check_rebased(cond, tensor, tensor.restriction)
        when = self.simplified(logic.both(needs, enabled))
        self.changes += when != FALSE
        return Node(self.position.here(), self.tick(), operation, when, edges) if when else None

    def attach(self, tensor: Tensor, node: Node | None) -> None:
        if node is not None:
            tensor.node, tensor.needs = node, node.when

    def save(
        self, node: Node, operand: Operand, when: Cond, what: str, argument: Argument = None, sure: bool = True
    ) -> None:
        logic = self.logic
        when = logic.both(when, node.when)
        if not when:
            return
        if sure:
            node.holds = logic.either(node.holds, when)
        when = logic.both(when, self.position.path)
        if packs := self.packs:
            operand = [(logic.both(cond, inner), kept) for cond, tensor in operand for inner, kept in packs(tensor)]
        for cond, tensor in operand:
            if cond := logic.both(cond, when):
                saved = Saved(tensor, node, cond, self.tick(), what, argument, sure)
                saved.unchecked = "hooks" if packs else None
                node.saved.append(saved)
                tensor.memory.saves.append(saved)
                self.saves.append(saved)
                if tensor.inference and (refused := logic.both(cond, tensor.inference)):
                    cause = tensor.origin().site
                    self.report(
                        Hazard(
                            "inference-tensor", refused, self.clock, tensor, None, saved, detail="saved", cause=cause
                        )
                    )

    def write(self, target: Operand, action: Action, node: Node | None = None) -> None:
        """Bump the target's version and, given the operation's node, make that its history."""
        logic, path = self.logic, self.position.path
        enabled = FALSE if action.unrecorded else self.grad_enabled
        for cond, tensor in target:
            if not (cond := logic.both(cond, path)):
                continue
            write = Write(action, tensor, cond, self.tick(), enabled)
            known = len(self.hazards)
            self._check_allowed(write, node.when if node else FALSE)
            refused = len(self.hazards) > known
            tensor.memory.writes.append(write)
            self.writes.append(write)
            if self.digest:
                self.digest.recorded(write, node)
            self.contested |= bool(tensor.memory.saves)
            self.changes += bool(tensor.memory.saves or tensor.base.needs)
            for linked, other in tensor.memory.mirror:
                unseen = replace(write, action=replace(action, uncounted="data"), cond=logic.both(cond, linked))
                other.memory.writes.append(unseen)
                self.contested |= bool(other.memory.saves)
            # A refused write goes on as if allowed; a leaf stays one unless a graph is written into it.
            stays_leaf = tensor.base.leaf and node and all(edge.node is tensor.base.node for edge in node.edges)
            if node is not None and not stays_leaf:
                self.rebase(write, node)
            if node is not None and refused:
                node.holds = FALSE  # PyTorch never gets past it, so nothing later is blamed on its graph

    def imagine(self, cond: Cond, tensor: Tensor, action: Action) -> Write:
        """A write just before whatever comes next. It moves no version, nor the clock, so a run can hold many."""
        write = Write(action, tensor, self.logic.both(cond, self.position.path), self.clock + 1, self.grad_enabled)
        self._check_allowed(write, FALSE)
        tensor.memory.imagined += (write,)
        self.contested |= bool(tensor.memory.saves)
        return write

    def check_imagined(self, write: Write) -> None:
        """After the run, reports what its backwards would have made of this write."""
        for check in self.put_off.get(write.tensor.memory, ()):
            check(write)

    def lay_over(self, tensor: Tensor, given: Operand) -> None:
        """`tensor.data = given`: from now on a write to either changes both, and moves only its own version."""
        logic, path = self.logic, self.position.path
        for memory in {tensor.memory, *(other.memory for _, other in tensor.memory.mirror)}:
            ends = [memory is tensor.memory or other is tensor for _, other in memory.mirror]
            links = [
                (logic.without(c, path) if end else c, it) for (c, it), end in zip(memory.mirror, ends, strict=True)
            ]
            memory.mirror = [link for link in links if link[0]]
        for cond, other in given:
            if other.memory is not tensor.memory:
                tensor.memory.mirror.append((logic.both(cond, path), other))
                other.memory.mirror.append((logic.both(cond, path), tensor))

    def expose(self, gap: Gap, operand: Operand) -> None:
        for cond, tensor in operand:
            if cond := self.logic.both(cond, gap.cond):
                time = self.tick() if tensor.memory.imagined else self.clock  # after the imagined write
                exposure = Exposure(gap, tensor, tensor.base.node, cond, time, self.grad_enabled)
                tensor.memory.exposures += (exposure,)
                self.exposures.append(exposure)

    def report(self, hazard: Hazard) -> None:
        if hazard.saved and not hazard.saved.sure:
            hazard.doubt = f"`{hazard.saved.node.operation}` saves its {hazard.saved.what}"
        self.hazards.append(hazard)

    def rebase(self, write: Write, node: Node) -> None:
        """Where the write did not happen, gradients pass straight to the earlier history."""
        logic, base = self.logic, write.tensor.base
        happens = logic.both(write.cond, node.when)
        edges = [Edge(happens, node, write.tensor, None)]
        if base.node is not None and base.needs:
            edges.append(Edge(base.needs, base.node, write.tensor, None))
        joint = Node(node.site, self.tick(), node.operation, happens, edges)
        joint.write = write
        if base is not write.tensor:
            node.holds = logic.either(node.holds, happens)  # PyTorch's node for a write through a view runs only once
        base.node, base.needs = joint, logic.either(base.needs, happens)

    def _check_allowed(self, write: Write, recorded: Cond) -> None:
        logic, tensor, action = self.logic, write.tensor, write.action

        def refuse(rule: str, cond: Cond, detail: str, cause: Site | None) -> None:
            if cond := logic.both(cond, write.cond):
                self.report(Hazard(rule, cond, write.time, tensor, write, detail=detail, cause=cause))

        if tensor.base.leaf:
            detail = "leaf" if tensor.base is tensor else "view"
            refuse("leaf-write", logic.both(tensor.base.leaf, write.grad_enabled), detail, tensor.base.site)
        if restriction := tensor.restriction:
            tracked = logic.either(recorded, logic.both(restriction.of.base.needs, write.grad_enabled))
            refuse("forbidden-view", logic.without(tracked, tensor.base.leaf), restriction.sort, restriction.site)
        if tensor.expanded and action.refuses_overlap and not action.overlap_needs_backward:
            refuse("overlap", TRUE, "expanded", tensor.expanded.site)
        # `detach` gives an alias that has a version to move, and a lookup's renormalising is not checked.
        is_exempt = tensor.uncounted or tensor.relation == "detach" or (action.unrecorded and action.form == "flag")
        if tensor.inference and not is_exempt:
            refuse(
                "inference-tensor",
                logic.without(tensor.inference, self.inference_mode),
                "written",
                tensor.origin().site,
            )

    def _check_rebased(self, cond: Cond, view: Tensor, restriction: Restriction) -> None:
        """PyTorch cannot rebuild the history of such a view once its base has been written."""
        logic = self.logic
        for write in (*view.memory.writes, *view.memory.imagined):
            moved = write.time > view.born and write.tensor.counter is view.counter and not write.action.uncounted
            was_refused = write.tensor.restriction and write.grad_enabled
            if moved and not was_refused:
                holds = logic.both(
                    logic.both(cond, write.cond), logic.both(restriction.of.base.needs, self.position.path)
                )
                if holds := logic.both(holds, self.grad_enabled):
                    hazard = Hazard("forbidden-view", holds, self.clock, write.tensor, write, detail=restriction.sort)
                    hazard.cause, hazard.use = restriction.site, self.position.here()
                    self.report(hazard)
