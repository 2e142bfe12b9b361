"""Weighs a run's hazards, and tells each one that stands as a story."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from gradguard.autograd.tensors import Backward as TapeBackward
from gradguard.autograd.tensors import Guess, Hazard
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.libraries.pytorch.run import tape_of
from gradguard.rules.story import Assumption, Backward, Severity, Story
from gradguard.stories.carrying import crossing, describe_carry
from gradguard.stories.spots import Names, describe_save, describe_write, place_of, spot_of, users_site
from gradguard.stories.trace import Trace

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "information")
_GRAPH_RULES = ("stale-graph", "freed-graph")
_OWNER = re.compile(r"([\w.\[\]\"']+)\.(?:named_)?parameters\(")
MAX_BRANCHES = 2


class Weigher:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.m, self.logic = trace, trace.m, trace.m.logic
        self.names = Names(trace.m)

    def stories(self, hazards: list[Hazard]) -> list[Story]:
        """One story for each write, or each backward through a freed graph, in the order that PyTorch meets them."""
        groups: dict[tuple[object, ...], list[Hazard]] = defaultdict(list)
        for hazard in hazards:
            site = hazard.write.action.site if hazard.write else hazard.saved.node.site if hazard.saved else None
            own = users_site(site or (hazard.backward.site if hazard.backward else None))
            if own and self.logic.meets(hazard.cond, self.m.alive(hazard.cond)):
                builder = hazard.write.action.builder if hazard.write and hazard.write.action.in_container else None
                groups[hazard.rule, own.node, builder and builder.node].append(hazard)
        told = [(min(map(self._moment, group)), story) for group in groups.values() if (story := self._best(group))]
        told.sort(key=lambda found: (found[1].severity == "information", found[0]))
        return _first_causes([story for _, story in told])

    def _moment(self, hazard: Hazard) -> tuple[bool, int, int]:
        """A backward runs its latest node first."""
        return bool(self._doubt(hazard)), hazard.time, -(hazard.node.time if hazard.node else 0)

    def _best(self, group: list[Hazard]) -> Story | None:
        logic = self.logic
        total = FALSE
        for hazard in group:
            if not self._doubt(hazard) and not logic.is_large(total):
                total = logic.either(total, hazard.cond)
        sure = logic.for_all(total, lambda variable: variable.kind == "may")
        alive = self.m.alive(total)
        standing = logic.both(sure, alive)
        candidates = [h for h in group if logic.both(h.cond, standing) and not self._doubt(h)] or group
        hazard = min(candidates, key=lambda h: (len(self._guesses(h)), not logic.implies(alive, h.cond), h.time))
        assumptions = self._assumptions(hazard, sure if standing else hazard.cond)
        # A write through `.data` on each call, such as a clamp, most often leaves the same values again.
        repeated = hazard.rule == "silent-write" and any(assumption.kind == "twice" for assumption in assumptions)
        # A helper that passes `out=` was written for tensors that need no grad.
        is_helper = hazard.rule == "out-argument" and self.trace.kind == "function" and not tape_of(self.m).backwards
        never_fails = hazard.rule in ("argument-write", "rnn-reflatten") or hazard.detail == "checkpoint"
        is_aside = not standing or repeated or is_helper or never_fails
        certain = not assumptions and logic.implies(alive, sure)
        story = self._tell(hazard, "information" if is_aside else "error" if certain else "warning", group)
        return replace(story, assumptions=assumptions) if story else None

    def _guesses(self, hazard: Hazard) -> list[tuple[Guess, Assumption]]:
        nodes = [node for node, _ in hazard.route if node and node.guess] + ([hazard.node] if hazard.node else [])
        found = {}
        for node in nodes:
            if (guess := node.guess) and (guess.kind != "network" or node is hazard.node):
                site = users_site(node.site)
                kind = "network" if guess.kind == "network" else "call"
                found[guess] = Assumption(kind, guess.name, place_of(site) if site else None)  # type: ignore[arg-type]
        return list(found.items())

    def _doubt(self, hazard: Hazard) -> str | None:
        """An unknown helper may well be what cuts a graph that is carried over."""
        if hazard.rule in _GRAPH_RULES:
            for node, _ in hazard.route:
                if node and node.guess and node.guess.kind == "may":
                    return f"`{node.guess.name}` passes gradients on"
        if self.trace.kind == "script" and any(self.logic.related(test, hazard.cond) for test in self.m.forced):
            return "a test that was not followed comes out false"
        return hazard.doubt

    def _assumptions(self, hazard: Hazard, cond: Cond) -> tuple[Assumption, ...]:
        trace, logic, found = self.trace, self.logic, []
        if trace.kind != "script" and hazard.rule not in ("argument-write", "rnn-reflatten"):
            found.append(Assumption("entry", trace.label))
        second = trace.second_call
        if second and hazard.write and hazard.saved and hazard.saved.time <= second < hazard.write.time:
            found.append(Assumption("twice", trace.label))
        found += [assumption for _, assumption in self._guesses(hazard)][:2]
        if doubt := self._doubt(hazard):
            found.append(Assumption("may", doubt))
        expansion = hazard.tensor.expanded if hazard.tensor and hazard.detail == "expanded" else None
        if expansion and not expansion.shown:
            found.append(Assumption("may", "the expansion makes the tensor larger"))
        if logic.implies(self.m.alive(cond), cond) or hazard.rule == "rnn-reflatten":
            return tuple(found)
        settled = chosen = TRUE
        for variable, holds, literal in logic.witness(cond):
            chosen = logic.both(chosen, literal)
            if variable.kind != "branch":
                settled = logic.both(settled, literal)
            if variable.kind == "setting" and holds != variable.default:
                name = variable.text.removesuffix(" given")
                found.append(
                    Assumption("setting", f"{name}={holds if name == variable.text else '...' if holds else None}")
                )
            elif variable.kind in ("may", "likely") and holds:
                found.append(Assumption("may", variable.text))
        return tuple(dict.fromkeys(found + self._branches(cond, chosen, settled)))

    def _branches(self, hazard: Cond, chosen: Cond, settled: Cond) -> list[Assumption]:
        """The tests that one way to the hazard must pass; failing that, a test that is enough by itself."""
        logic = self.logic
        needed: dict[object, Assumption] = {}
        enough: list[Assumption] = []
        for site, test in self.m.tests if chosen != settled else ():
            spot = spot_of(site, site.node) if logic.related(test, hazard) else None
            for holds, cond in ((True, test), (False, logic.negate(test))) if spot else ():
                if spot and not logic.implies(settled, cond):
                    assumption = Assumption("branch", spot.code, spot.place, holds)
                    if logic.implies(chosen, cond):
                        needed.setdefault(spot.place, assumption)
                    elif logic.implies(logic.both(cond, settled), hazard):
                        enough.append(assumption)
        return list(needed.values())[-MAX_BRANCHES:] or enough[:1]

    def _tell(self, hazard: Hazard, severity: Severity, group: list[Hazard]) -> Story | None:
        repeats = len({other.write for other in group if other.saved is hazard.saved}) > 1
        silent = hazard.detail if hazard.rule == "silent-write" else None
        write = describe_write(hazard.write, silent, repeats) if hazard.write else None
        if hazard.write and write is None:
            return None
        updates = hazard.rule in _GRAPH_RULES or (silent and hazard.tensor and hazard.tensor.origin().leaf)
        save = hazard.saved or (
            hazard.node.saved[0] if hazard.node and hazard.node.saved and not hazard.write else None
        )
        carry = describe_carry(self.m, hazard) if updates and crossing(hazard) else None
        backward = _describe_backward(hazard.backward)
        in_library = hazard.backward is not None and users_site(hazard.backward.site) is not hazard.backward.site
        if backward and carry and in_library and not write and "backward(" not in backward.spot.code:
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
            if not write.imagined and (cond := self.logic.both(write.cond, write.grad_enabled))
        ]


def _describe_backward(event: TapeBackward | None) -> Backward | None:
    spot = spot_of(event.site) if event else None
    return Backward(spot, event.retains != FALSE) if event and spot else None


def _first_causes(stories: list[Story]) -> list[Story]:
    """One carried graph is both freed and stale, pass after pass. PyTorch stops at the first; so do we."""
    first: dict[object, Story] = {}
    kept = []
    for story in stories:
        if story.rule in _GRAPH_RULES and story.backward:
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
