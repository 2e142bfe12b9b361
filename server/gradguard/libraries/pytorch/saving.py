"""What one call of an operation saves, on its device and under autocast."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gradguard.autograd.tensors import Node, Operand
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Value
from gradguard.libraries import table
from gradguard.libraries.facts import Behaviour, Saved
from gradguard.libraries.pytorch.autocast import copied
from gradguard.libraries.pytorch.calls import Call
from gradguard.libraries.pytorch.devices import is_on, runs_on
from gradguard.libraries.pytorch.placement import Placement
from gradguard.libraries.pytorch.run import CPU, run_of, tape_of
from gradguard.libraries.pytorch.strides import ATTENTION, is_kept, is_padded_first, takes_fused_path
from gradguard.libraries.pytorch.tensors import operand_of


class _Due(NamedTuple):
    saved: Saved
    when: Cond
    device: str | None = None  # the only kind of device on which it is


class Saving:
    __slots__ = ("as_probed", "behaviour", "call", "due", "m", "name", "node", "placement")

    def __init__(
        self, m: Machine, name: str, node: Node, call: Call, behaviour: Behaviour, placement: Placement
    ) -> None:
        self.m, self.name, self.node = m, name, node
        self.call, self.behaviour, self.placement = call, behaviour, placement
        self.as_probed = takes_fused_path(m, call) if name == ATTENTION else TRUE
        older = run_of(m).version == table.OLD_RELEASE and table.saving_otherwise(table.OLD_COLUMN, placement.row)
        self.due = self._due((older.behaviour(call.feature) if older else behaviour).saves)
        if name == "SyncBatchNorm" and run_of(m).processes != 1 and call.feature("self.training") == "True":
            # Across processes it runs a Function of its own, which keeps the batch's statistics instead.
            self.due = [due for due in self.due if due.saved.what in behaviour.grad_from]
        if (
            placement.device is not CPU
            and self.as_probed
            and (on_cuda := table.saving_otherwise("cuda", placement.row))
        ):
            self.due = self._by_device(self.due, self._due(on_cuda.behaviour(call.feature).saves))

    def _due(self, saves: tuple[Saved, ...]) -> list[_Due]:
        logic, tape, found = self.m.logic, tape_of(self.m), []
        for saved in saves:
            when = FALSE if saved.if_grad else TRUE
            for slot in saved.if_grad:
                when = logic.either(when, tape.needs(self.call.deciding(slot)))
            if when:
                found.append(_Due(saved, when))
        return found

    def _by_device(self, on_cpu: list[_Due], on_cuda: list[_Due]) -> list[_Due]:
        """What both devices save needs no assumption."""
        m, logic, found = self.m, self.m.logic, []
        cpu, cuda = (is_on(m, self.placement.device, kind) for kind in ("cpu", "cuda"))
        unseen = logic.negate(logic.either(cpu, cuda))
        for kind, here, own, others in (("cpu", cpu, on_cpu, on_cuda), ("cuda", cuda, on_cuda, on_cpu)):
            for saved, when, _ in own:
                shared = FALSE
                for other in others:
                    if other.saved.what == saved.what and other.saved.sure:
                        shared = logic.either(shared, other.when)
                possible = logic.either(here, unseen)
                if shared:
                    found.append(_Due(saved, logic.both(logic.both(when, shared), here if kind == "cpu" else possible)))
                if alone := logic.both(logic.without(when, shared), possible):
                    shown = FALSE if kind == "cuda" and run_of(m).gpu_guessed else here
                    assumed = TRUE if logic.implies(alone, shown) else logic.either(shown, runs_on(m, kind))
                    found.append(_Due(saved, logic.both(alone, assumed), kind))
        return found

    def save_arguments(self) -> None:
        for due in self.due:
            if isinstance(slot := due.saved.what, str):
                self._save(due, self.call.operand(slot, slot in self.behaviour.grad_from), slot)

    def save_results(self, result: Callable[[int], Value]) -> None:
        for due in self.due:
            if isinstance(index := due.saved.what, int) and index < len(self.behaviour.results):
                self._save(due, operand_of(self.m, result(index)), "result")

    def _save(self, due: _Due, operand: Operand, what: str) -> None:
        m, logic, node, call, tape = self.m, self.m.logic, self.node, self.call, tape_of(self.m)
        saved, casts, known = due.saved, self.placement.casts, len(node.saved)
        when = logic.both(due.when, self.as_probed or TRUE)
        if operand and (saved.copies_strided or saved.sure):
            node.holds = logic.either(node.holds, logic.both(when, node.when))  # a copy is freed as well
        if what == "input" and ("padding" in call.values or (call.layer and "padding_mode" in call.layer.attributes)):
            when = logic.without(when, is_padded_first(m, call))
        for cond, tensor in operand:
            sure = saved.sure
            if saved.copies_strided:
                sure = (sure or self.name == "einsum") and is_kept(self.name, call, what, tensor)
            copy, doubt = copied(m, casts, what, tensor, self.placement.operands) if casts else (FALSE, FALSE)
            kept = logic.without(cond, logic.either(copy, doubt))
            tape.save(node, [(kept, tensor)], when, what, call.places.get(what), sure and bool(self.as_probed))
            if doubt:
                tape.save(node, [(logic.both(cond, doubt), tensor)], when, what, call.places.get(what), sure=False)
        for made in node.saved[known:] if due.device else ():
            made.device = due.device
