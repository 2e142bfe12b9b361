"""What a hazard rests on that the code does not show."""

from __future__ import annotations

from functools import cache

from gradguard.autograd.tensors import Guess, Hazard
from gradguard.interpreter.conditions import TRUE, Cond, Variable
from gradguard.interpreter.frames import Pass, Site
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.rules.story import Assumption
from gradguard.stories.spots import place_of, spot_of, users_site
from gradguard.stories.trace import Trace

GRAPH_RULES = ("stale-graph", "freed-graph")
_MOST_BRANCHES = 2


class Assumptions:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.m, self.logic = trace, trace.m, trace.m.logic
        self.alive = cache(self.m.alive)
        self._shared = cache(self._shared_by)
        self.inputs = TRUE  # every argument that is assumed to need grad does
        for needs in run_of(self.m).assumed_inputs.values():
            self.inputs = self.logic.both(self.inputs, needs)

    def granted(self, hazard: Hazard) -> Cond:
        """What goes without saying: nothing else was raised, and training gets to the hazard's lines."""
        sites = _sites(hazard)
        if len(sites) == 1:  # a refused write has no backward of its own
            later = (event for event in tape_of(self.m).backwards if event.site and event.time > hazard.time)
            sites += [event.site for event in [next(later, None)] if event and event.site]
        shared = self._shared(tuple(site.path for site in sites)) if len(sites) > 1 else TRUE
        if hazard.backward and hazard.backward.site is None:
            shared = TRUE
        return self.logic.exactly_both(shared, self.alive(hazard.cond)) or shared

    def _shared_by(self, paths: tuple[Cond, ...]) -> Cond:
        """The part of these paths that is due to tests which guard them all, in whichever pass of a loop."""
        logic = self.logic
        if TRUE in paths:
            return TRUE
        common = set.intersection(*({_test_of(variable) for variable in logic.variables_of(path)} for path in paths))
        shared = TRUE
        for path in dict.fromkeys(paths):
            part = logic.for_some(path, lambda v: v.kind not in ("branch", "folded") or _test_of(v) not in common)
            shared = logic.exactly_both(shared, part) or shared
        return shared

    def guesses(self, hazard: Hazard) -> list[Assumption]:
        nodes = [node for node, _ in hazard.route if node and node.guess] + ([hazard.node] if hazard.node else [])
        found: dict[Guess, Assumption] = {}
        for node in nodes:
            if (guess := node.guess) and (guess.kind != "network" or node is hazard.node):
                site = users_site(node.site)
                place = place_of(site) if site else None
                found[guess] = Assumption("network" if guess.kind == "network" else "call", guess.name, place)
        return list(found.values())

    def doubt(self, hazard: Hazard) -> str | None:
        """An unknown helper may well be what cuts a graph that is carried over."""
        if hazard.rule in GRAPH_RULES:
            for node, _ in hazard.route:
                if node and node.guess and node.guess.kind == "may":
                    return f"`{node.guess.name}` passes gradients on"
        return hazard.doubt

    def repeats(self, hazard: Hazard) -> list[Assumption]:
        """The loops of unseen length in different passes of which the hazard's events lie."""
        seen: dict[tuple[int, object], Pass] = {}
        found: dict[object, Assumption] = {}
        for site in _sites(hazard):
            current = site.loop_pass
            while current is not None:
                if current.assumed and seen.setdefault((current.started, current.loop), current) is not current:
                    own = _site_of_loop(site, current)
                    found[current.loop] = Assumption("repeats", "", place_of(own, current.loop) if own else None)
                current = current.outer
        return list(found.values())[:1]

    def of(self, hazard: Hazard, cond: Cond, granted: Cond) -> tuple[Assumption, ...]:
        """`cond` is when it, or another like it, happens."""
        trace, logic, found = self.trace, self.logic, []
        is_note = hazard.rule in ("argument-write", "rnn-reflatten")
        if trace.kind != "script" and not is_note:
            found += [Assumption("entry", trace.label), *self._inputs(cond)]
        second = trace.second_call
        if second and hazard.write and hazard.saved and hazard.saved.time <= second < hazard.write.time:
            found.append(Assumption("twice", trace.label))
        found += self.guesses(hazard)[:2]
        if doubt := self.doubt(hazard):
            found.append(Assumption("may", doubt))
        expansion = hazard.tensor.expanded if hazard.tensor and hazard.detail == "expanded" else None
        if expansion and not expansion.shown:
            found.append(Assumption("may", "the expansion makes the tensor larger"))
        found += [] if is_note else self.repeats(hazard)
        granted = logic.both(granted, self.inputs)
        if logic.implies(granted, cond) or hazard.rule == "rnn-reflatten":
            return tuple(found)
        return tuple(dict.fromkeys(found + self._conditions(logic.given(cond, granted), granted)))

    def on_the_way_to(self, site: Site) -> list[Assumption]:
        """The undecided tests that the run must pass to get there."""
        alive = self.alive(site.path)
        if self.logic.implies(alive, site.path):
            return []
        return self._conditions(self.logic.given(site.path, alive), alive)

    def _inputs(self, cond: Cond) -> list[Assumption]:
        """An argument whose need for grad the hazard cannot do without."""
        logic, inputs = self.logic, run_of(self.m).assumed_inputs
        plain = TRUE
        for name, needs in reversed(inputs.items()):
            if logic.related(needs, cond) and not logic.meets(cond, plain := logic.without(plain, needs)):
                return [Assumption("input", name)]
        return []

    def _conditions(self, cond: Cond, granted: Cond) -> list[Assumption]:
        logic, found = self.logic, []
        settled = chosen = granted
        for variable, holds, literal in logic.witness(cond):
            chosen = logic.both(chosen, literal)
            if variable.kind != "branch":
                settled = logic.both(settled, literal)
            if variable.kind == "setting" and holds != variable.default:
                name = variable.text.removesuffix(" given")
                value = holds if name == variable.text else "..." if holds else None
                found.append(Assumption("setting", f"{name}={value}"))
            elif variable.kind in ("may", "likely") and holds:
                found.append(Assumption("may", variable.text))
        return found + (self._branches(cond, chosen, settled) if chosen != settled else [])

    def _branches(self, hazard: Cond, chosen: Cond, settled: Cond) -> list[Assumption]:
        """The tests that one way to the hazard must pass; failing that, a test that is enough by itself."""
        logic = self.logic
        needed: dict[object, Assumption] = {}
        enough: list[Assumption] = []
        for site, test in self.m.tests:
            spot = spot_of(site, site.node) if logic.related(test, hazard) else None
            for holds, cond in ((True, test), (False, logic.negate(test))) if spot else ():
                if spot and not logic.implies(settled, cond):
                    assumption = Assumption("branch", spot.code, spot.place, holds)
                    if logic.implies(chosen, cond):
                        needed.setdefault(spot.place, assumption)
                    elif logic.implies(logic.both(cond, settled), hazard):
                        enough.append(assumption)
        return list(needed.values())[-_MOST_BRANCHES:] or enough[:1]


def _sites(hazard: Hazard) -> list[Site]:
    """Where each of its events happens."""
    sites = [
        hazard.saved.node.site if hazard.saved else hazard.node.site if hazard.node else None,
        hazard.write.action.site if hazard.write else None,
        hazard.freed_by.site if hazard.freed_by else None,
        hazard.backward.site if hazard.backward else hazard.use,
    ]
    return [site for site in sites if site]


def _test_of(variable: Variable) -> object:
    return variable.site.node if variable.site else variable


def _site_of_loop(inside: Site | None, loop_pass: Pass) -> Site | None:
    """The call, on the way to a site, whose own code holds the loop. None unless that is the user's."""
    while inside is not None and inside.frame.started > loop_pass.started:
        inside = inside.frame.called_from
    line = getattr(loop_pass.loop, "lineno", 0)
    holds = inside is not None and line <= getattr(inside.node, "lineno", 0) <= getattr(loop_pass.loop, "end_lineno", 0)
    return inside if holds and users_site(inside) is inside else None
