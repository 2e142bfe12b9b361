"""What stands between a write and the word "safe". It reads a cautious run, in which unknown tensors may need grad."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from gradguard.autograd.tensors import Backward, Exposure, Hazard, Node, Saved, Write
from gradguard.interpreter.frames import Site
from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import Batch
from gradguard.rules.story import Lost
from gradguard.stories.spots import describe_gap, describe_lost, place_of, users_site
from gradguard.stories.trace import Trace

_TICKS_OF_A_WRITE = 4  # on the tape's clock: its node and its saves, and no other operation


class Safety:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.m, self.tape = trace, trace.m, tape_of(trace.m)
        self._hazards: dict[Write | None, list[Hazard]] = defaultdict(list)
        for hazard in self.tape.hazards:
            self._hazards[hazard.write].append(hazard)
        # The way from a save to a backward may lead through any of these.
        self._breaks = [gap for gap in self.m.gaps if gap.kind in ("lost", "limit")]

    def hazards_of(self, write: Write) -> list[Hazard]:
        return self._hazards.get(write, [])

    def is_local(self, write: Write) -> bool:
        """No other launch could change its verdict."""
        origin, site = write.tensor.origin(), write.action.site
        called = origin.site.node.func if isinstance(origin.site.node, ast.Call) else None
        is_built_in = called is None or label_of(called) == origin.operation
        has_forked = any(origin.site.time <= fork.site.time <= site.time for fork in self.m.forks)
        is_next = origin.site.frame is site.frame and write.time - origin.born <= _TICKS_OF_A_WRITE
        return is_next and is_built_in and not has_forked and not origin.memory.saves

    def gaps(self, write: Write) -> Iterator[Lost]:
        """None for a write that is safe."""
        origin, site = write.tensor.origin(), write.action.site
        if (lost := getattr(origin, "lost", None)) and not isinstance(lost, Batch):
            yield from filter(None, [describe_lost(lost)])
        if origin.relation == "argument":
            yield Lost(f"`{origin.operation}` comes from a caller, which may have saved it", None, "untried")
        yield from (describe_gap(it.gap) for it in write.tensor.memory.exposures if self._may_be_kept(it, write))
        yield from (
            self._doubt(it) for it in self.hazards_of(write) if self.m.logic.meets(it.cond, self.m.alive(it.cond))
        )
        if live := self.live_saves(write):
            since = min(saved.node.site.time for saved in live)
            yield from (describe_gap(gap) for gap in self._breaks if gap.site.time >= since)
            savers = {saved.node for saved in live}
            escapes = (it for it in self.tape.exposures if it.node and it.gap.site.time >= since)
            yield from (describe_gap(it.gap) for it in escapes if not savers.isdisjoint(_history([it.node], since)))
            if self.trace.kind != "script" and (own := users_site(site)):
                yield Lost("it was saved, and a caller may take a loss from what saved it", place_of(own), "untried")
        yield from map(describe_gap, self._unseen_callers(write))
        if self.trace.stop:
            yield describe_gap(self.trace.stop)

    def _unseen_callers(self, write: Write) -> Iterator[Gap]:
        """Unknown code may hand a function other tensors. Another call of a module matters only for its state."""
        site: Site | None = write.action.site
        while site is not None:
            function = site.frame.function
            if function and (gap := run_of(self.m).handed_out.get(function.node)):
                yield from [gap] * (function.name != "forward" or write.tensor.origin().site.time < site.frame.started)
            site = site.frame.called_from

    def live_saves(self, write: Write) -> list[Saved]:
        """Those that no backward has surely used up."""
        logic = self.m.logic
        return [
            saved
            for saved in write.tensor.memory.saves
            if saved.time < write.time and (cond := logic.both(saved.cond, write.cond))
            if not any(event.time < write.time and logic.implies(cond, freed) for freed, event in saved.node.freed)
        ]

    def _may_be_kept(self, exposure: Exposure, write: Write) -> bool:
        logic = self.m.logic
        if exposure.time >= write.time or not logic.meets(logic.both(exposure.cond, exposure.grad_enabled), write.cond):
            return False
        if self.trace.kind == "script" and not self._may_run_backward_after(write):
            return False
        # A backward that went through the unknown call has used whatever it saved.
        events = (it for it in self.tape.backwards if exposure.time < it.time < write.time and not it.retains)
        return not any(_goes_through(event, exposure.gap) for event in events)

    def _may_run_backward_after(self, write: Write) -> bool:
        """Unknown code that is handed a graph may run one."""
        return any(event.time >= write.time for event in self.tape.backwards[-1:]) or any(
            exposure.node and exposure.time >= write.time for exposure in reversed(self.tape.exposures)
        )

    def _doubt(self, hazard: Hazard) -> Lost:
        guesses = [variable for variable in self.m.logic.variables_of(hazard.cond) if variable.kind == "guess"]
        site = users_site(guesses[0].site) if guesses else None
        cause = f" if {guesses[0].text}" if guesses and guesses[0].text else ""
        return Lost(f"it would fail{cause}" if cause else "it may fail", place_of(site) if site else None, "assumed")


def _goes_through(event: Backward, gap: Gap) -> bool:
    history = _history([node for _, node in event.roots], gap.site.time)
    return any(node.guess and node.site.node is gap.site.node and node.site.frame is gap.site.frame for node in history)


def _history(roots: list[Node | None], since: int) -> Iterator[Node]:
    """The nodes that lead to these, back to a time."""
    pending = [node for node in roots if node]
    seen = set(pending)
    for node in pending:  # it grows as it goes
        yield node
        earlier = {edge.node for edge in node.edges if edge.node.site.time >= since} - seen
        seen |= earlier
        pending += earlier
