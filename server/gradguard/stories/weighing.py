"""Weighs a run's hazards, and tells each one that stands as a story."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from gradguard.autograd.tensors import Backward as TapeBackward
from gradguard.autograd.tensors import Hazard
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries.pytorch.gradients import GRADIENT
from gradguard.libraries.pytorch.run import tape_of
from gradguard.rules.story import Backward, Severity, Story
from gradguard.stories.assumptions import GRAPH_RULES, Assumptions
from gradguard.stories.carrying import crossing, describe_carry
from gradguard.stories.catching import catching
from gradguard.stories.spots import Names, describe_save, describe_write, spot_of, users_site
from gradguard.stories.trace import Trace

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "information")
_OWNER = re.compile(r"([\w.\[\]\"']+)\.(?:named_)?parameters\(")
_RAISE_NOTHING = ("silent-write", "argument-write", "rnn-reflatten")


class Weigher:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.m, self.logic = trace, trace.m, trace.m.logic
        self.names, self.assumptions = Names(trace.m), Assumptions(trace)

    def stories(self, hazards: list[Hazard]) -> list[Story]:
        """One story for each write, or each backward through a freed graph, in the order that PyTorch meets them."""
        groups: dict[tuple[object, ...], list[Hazard]] = defaultdict(list)
        logic, inputs, alive = self.logic, self.assumptions.inputs, self.assumptions.alive
        for hazard in hazards:
            site = hazard.write.action.site if hazard.write else hazard.saved.node.site if hazard.saved else None
            own = users_site(site or (hazard.backward.site if hazard.backward else None))
            if own and logic.meets(logic.both(hazard.cond, inputs), alive(hazard.cond)):
                builder = hazard.write.action.builder if hazard.write and hazard.write.action.in_container else None
                groups[hazard.rule, own.node, builder and builder.node].append(hazard)
        freed: dict[int, Cond] = defaultdict(lambda: FALSE)  # by backward
        for hazard in hazards:
            if hazard.rule == "freed-graph":
                freed[hazard.time] = logic.either(freed[hazard.time], hazard.cond)
        told = [
            (min(self._moment(hazard, freed[hazard.time]) for hazard in group), story)
            for group in groups.values()
            if (story := self._best(group))
        ]
        told.sort(key=lambda found: (found[1].severity == "information", found[0]))
        return _first_causes([story for _, story in told])

    def _moment(self, hazard: Hazard, freed: Cond) -> tuple[bool, int, bool, int]:
        """A backward runs its latest node first. A fault that also happens where no graph is `freed` comes before one
        that is, since two items of a list may only seem to be one."""
        depends = bool(freed) and self.logic.implies(hazard.cond, freed)
        return bool(self.assumptions.doubt(hazard)), hazard.time, depends, -(hazard.node.time if hazard.node else 0)

    def _best(self, group: list[Hazard]) -> Story | None:
        logic, assumptions = self.logic, self.assumptions
        caught = {site: catching(site) for site in map(_raised_at, group)}
        group = [hazard for hazard in group if caught[_raised_at(hazard)] != "expected"]
        undoubted = [hazard for hazard in group if not assumptions.doubt(hazard)]
        if not logic.for_all(self._any(group), lambda variable: variable.kind == "guess"):
            return None
        total = self._any(undoubted)
        sure = logic.for_all(total, lambda variable: variable.kind in ("may", "guess"))
        standing = logic.both(logic.both(sure, assumptions.inputs), assumptions.alive(total))
        hazard = min([h for h in undoubted if logic.meets(h.cond, standing)] or group, key=self._rank)
        granted = assumptions.granted(hazard)
        rests_on = assumptions.of(hazard, sure if standing else hazard.cond, granted)
        # A write through `.data` on each call, such as a clamp, most often leaves the same values again.
        repeated = hazard.rule == "silent-write" and any(assumption.kind == "twice" for assumption in rests_on)
        # A helper that passes `out=` was written for tensors that need no grad.
        is_helper = hazard.rule == "out-argument" and self.trace.kind == "function" and not tape_of(self.m).backwards
        never_fails = hazard.rule in ("argument-write", "rnn-reflatten") or hazard.detail == "checkpoint"
        is_aside = not standing or repeated or is_helper or never_fails
        certain = not rests_on and logic.implies(granted, sure) and not caught[_raised_at(hazard)]
        story = self._tell(hazard, "information" if is_aside else "error" if certain else "warning", group)
        return replace(story, assumptions=rests_on) if story else None

    def _any(self, hazards: list[Hazard]) -> Cond:
        """When one of them happens. Where that grows tangled, later ones are left out."""
        none = TRUE
        for cond in dict.fromkeys(hazard.cond for hazard in hazards):
            narrowed = self.logic.exactly_both(none, self.logic.negate(cond))
            none = none if narrowed is None else narrowed
        return self.logic.negate(none)

    def _rank(self, hazard: Hazard) -> tuple[int, bool, bool, int, bool]:
        """The telling that assumes least comes first. A gradient's graph only keeps again what the forward saved."""
        assumptions = self.assumptions
        is_certain = self.logic.implies(self.logic.both(assumptions.granted(hazard), assumptions.inputs), hazard.cond)
        is_again = hazard.node is not None and hazard.node.operation == GRADIENT
        return (
            len(assumptions.guesses(hazard)),
            not is_certain,
            bool(assumptions.repeats(hazard)),
            hazard.time,
            is_again,
        )

    def _tell(self, hazard: Hazard, severity: Severity, group: list[Hazard]) -> Story | None:
        repeats = len({other.write for other in group if other.saved is hazard.saved}) > 1
        silent = hazard.detail if hazard.rule == "silent-write" else None
        write = describe_write(hazard.write, silent, repeats) if hazard.write else None
        if hazard.write and write is None:
            return None
        updates = hazard.rule in GRAPH_RULES or (silent and hazard.tensor and hazard.tensor.origin().leaf)
        save = hazard.saved or (
            hazard.node.saved[0] if hazard.node and hazard.node.saved and not hazard.write else None
        )
        carry = describe_carry(self.m, hazard) if updates and crossing(hazard) else None
        backward = _describe_backward(hazard.backward)
        in_library = hazard.backward is not None and users_site(hazard.backward.site) is not hazard.backward.site
        if backward and carry and in_library and not write and not _calls_backward(hazard.backward):
            backward = replace(backward, spot=carry.use or carry.spot)  # a trainer runs it, far from any line to fix
        return Story(
            hazard.rule,
            severity,
            write,
            describe_save(save) if save else None,
            self.names.aliases(hazard.tensor, hazard.write.action.site if hazard.write else None)
            if hazard.tensor
            else (),
            backward,
            _describe_backward(hazard.freed_by),
            carry,
            self._network(hazard, write.builder.code if write and write.builder else "") if updates else None,
            None if silent else hazard.detail,
            spot_of(hazard.cause),
            spot_of(hazard.use),
        )

    def _network(self, hazard: Hazard, optimizer: str) -> str | None:
        if hazard.node and hazard.node.guess:
            return hazard.node.guess.name
        if hazard.write and hazard.write.action.form == "load" and (spot := spot_of(hazard.write.action.site)):
            return spot.code.partition(".load_state_dict")[0]
        owners = set(_OWNER.findall(optimizer))
        return owners.pop() if len(owners) == 1 and "self" not in owners else None

    def argument_writes(self) -> list[Hazard]:
        """A `forward` that writes into its caller's tensor."""
        tape = tape_of(self.m)
        return [
            Hazard("argument-write", cond, tape.clock + 1, write.tensor, write)
            for write in tape.writes
            if write.tensor.origin().relation == "argument" and write.tensor.origin().family == "float"
            if (cond := self.logic.both(write.cond, write.grad_enabled))
        ]


def _raised_at(hazard: Hazard) -> Site | None:
    if hazard.rule in _RAISE_NOTHING:
        return None
    if hazard.backward:
        return hazard.backward.site
    return hazard.use or (
        hazard.write.action.site if hazard.write else hazard.saved.node.site if hazard.saved else None
    )


def _describe_backward(event: TapeBackward | None) -> Backward | None:
    spot = spot_of(event.site) if event else None
    return Backward(spot, event.retains != FALSE) if event and spot else None


def _calls_backward(event: TapeBackward | None) -> bool:
    own = users_site(event.site) if event else None
    return own is not None and label_of(own.node).endswith("backward")


def _first_causes(stories: list[Story]) -> list[Story]:
    """One carried graph is both freed and stale, pass after pass. PyTorch stops at the first; so do we."""
    first: dict[object, Story] = {}
    kept = []
    for story in stories:
        if story.rule in GRAPH_RULES and story.backward:
            keys = [story.backward.spot.place, *([story.carry.spot.place] if story.carry else [])]
            earlier = [first.setdefault(key, story) for key in keys]
            if any(
                other.rule != story.rule or (other is not story and story.rule == "freed-graph") for other in earlier
            ):
                continue
        if story.write is None and story.cause and first.setdefault(story.cause.place.line, story) is not story:
            continue  # inference tensors made on one line
        kept.append(story)
    return kept
