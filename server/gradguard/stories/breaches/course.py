"""The course of a run's training: which backward serves which update, and what may have gone unseen."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from math import prod
from typing import TypeVar

from gradguard.autograd.ledger import Clearing, Held, Reading, Update
from gradguard.autograd.lineage import FLAT, OVERWRITES, is_known
from gradguard.autograd.tensors import Backward, Edge, Node, Tensor
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Pass, Site
from gradguard.interpreter.modules import Module
from gradguard.libraries.pytorch.run import tape_of
from gradguard.limits import LIMITS
from gradguard.project.writes import BACKWARDS
from gradguard.rules import story
from gradguard.rules.story import Assumption, Severity
from gradguard.stories.assumptions import Assumptions
from gradguard.stories.breaches.networks import Networks, contents
from gradguard.stories.catching import catching
from gradguard.stories.spots import Names, spot_of, users_site
from gradguard.stories.trace import Trace

K = TypeVar("K")
V = TypeVar("V")
# The gradient's own writes, which neither use it nor clear it.
_ENGINES = ("backward", "clip_grad")
FLAGS = frozenset(["requires_grad", "requires_grad_"])


class Course:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.m, self.logic, self.tape = trace, trace.m, trace.m.logic, tape_of(trace.m)
        self.ledger, self.networks, self.names = self.tape.ledger, Networks(trace.m), Names(trace.m)
        # Each with its site, which an entry point's assumed backward lacks.
        self.backwards = [(it.site, it) for it in self.tape.backwards if it.site and it.accumulates]
        self.leaves_behind = cache(self._leaves_behind)
        self.taught = cache(self._taught)
        self.stepped_after = cache(self._stepped_after)
        self.skips = cache(self._skips)

    # What is known

    def holds(self, site: Site, cond: Cond) -> bool:
        """Whenever the run gets there."""
        path = self.logic.both(site.path, self.m.alive(site.path))
        return bool(path) and self.logic.implies(path, cond)

    def sure(self, site: Site, held: list[Held]) -> Iterator[Held]:
        return (it for it in held if it.is_known and self.holds(site, it.cond))

    def is_followed(self, backward: Backward) -> bool:
        return bool(backward.losses) and is_known(backward.losses)

    @cached_property
    def sees_every_backward(self) -> bool:
        is_whole = not self.trace.stop and all(self.is_followed(it) for _, it in self.backwards)
        return is_whole and not self.skips(BACKWARDS - {"grad"})

    def _skips(self, names: frozenset[str]) -> bool:
        """Whether the project's code that was loaded speaks of one of these attributes in a line that did not run.

        A function that nothing names cannot be the code that was missed.
        """
        modules = (it for it in self.m.modules.values() if isinstance(it, Module))
        outlines = [it.outline for it in modules if it.outline.origin == "project"]
        tops = [(outline, top) for outline in outlines for top in outline.tree.body]
        for outline, top in tops:
            if not any(name in outline.text_of(top) for name in names) or not self._skips_in(top, names):
                continue
            if not isinstance(top, ast.FunctionDef) or top.decorator_list or top in self.m.visited:
                return True
            if any(top.name in it.text_of(other) for it, other in tops if other is not top):
                return True
        return False

    def _skips_in(self, top: ast.stmt, names: frozenset[str]) -> bool:
        simple = (it for it in ast.walk(top) if isinstance(it, ast.stmt) and not hasattr(it, "body"))
        skipped = (node for statement in simple if statement not in self.m.executed for node in ast.walk(statement))
        return any(isinstance(node, ast.Attribute) and node.attr in names for node in skipped)

    @cached_property
    def handed_out(self) -> set[Tensor]:
        """The tensors that code which was not followed can get at."""
        return {it for it in contents(self.ledger.handed_out) if isinstance(it, Tensor)}

    def handed_out_by(self, time: int) -> set[Tensor]:
        early = (value for value, first in self.ledger.handed_out.items() if first <= time)
        return {it for it in contents(early) if isinstance(it, Tensor)}

    @cached_property
    def readings(self) -> dict[Tensor, list[Reading]]:
        return grouped((reading.held.tensor, reading) for reading in self.ledger.readings)

    @cached_property
    def owned(self) -> set[Tensor]:
        """By any optimizer."""
        given = {held.tensor for group in self.ledger.groups for held in group.held}
        return given.union(leaf for update in self.updates for _, leaf in update.owned)

    def is_tended(self, leaf: Tensor) -> bool:
        """The code looks at its gradient itself, or may."""
        return leaf in self.readings or leaf in self.handed_out or leaf.lineage is None

    def may_be_unfrozen(self, leaves: Iterable[Tensor]) -> bool:
        by_name = any(listing.is_approximate for listing in self.ledger.listings)
        return by_name or self.skips(FLAGS) or any(map(self.is_tended, leaves))

    def is_rewritten(self, leaf: Tensor, since: int) -> bool:
        """By something other than an optimizer, as a moving average is."""
        return any(it.action.form != "step" and it.action.site.time > since for it in leaf.memory.writes)

    # Backwards and updates

    @cached_property
    def updates(self) -> list[Update]:
        """In order. One by hand is a write to a leaf whose gradient has been read since the last backward."""
        found, times = list(self.ledger.updates), [site.time for site, _ in self.backwards]
        for leaf, readings in self.readings.items():
            for write in leaf.memory.writes if leaf.node and leaf.node.owner is leaf else ():
                site, last = write.action.site, bisect_right(times, write.action.site.time)
                is_read = last and any(times[last - 1] <= it.site.time <= site.time for it in readings)
                if is_read and write.action.form not in ("step", "load"):
                    found.append(Update(site, None, [(write.cond, leaf)]))
        return sorted(found, key=lambda update: update.site.time)

    def last_backward(self, update: Update) -> tuple[Site, Backward] | None:
        return next((it for it in reversed(self.backwards) if it[0].time <= update.site.time), None)

    def _stepped_after(self, backward: Backward) -> dict[Tensor, Update]:
        """The leaves that are next updated with what this backward leaves, whether or not it leaves them anything."""
        assert backward.site is not None
        events: list[Clearing | Update] = [*self.ledger.clearings, *self.updates]
        events = [event for event in events if event.site.time >= backward.site.time]
        found: dict[Tensor, Update] = {}
        cleared: set[Tensor] = set()
        for event in sorted(events, key=lambda event: event.site.time):
            if not isinstance(event, Update):
                cleared |= event.leaves
            elif self.logic.meets(event.site.path, backward.site.path):
                found |= {leaf: event for _, leaf in event.owned if leaf not in cleared and leaf not in found}
        return found

    def clears_by_hand(self, leaf: Tensor) -> list[Site]:
        """Where the code sets or writes its gradient, or lets it out of sight."""
        sites = []
        for reading in self.readings.get(leaf, ()):
            memory = reading.gradient.memory if reading.gradient else None
            sites += [reading.site] if reading.is_set or not memory or memory.exposures else []
            writes = memory.writes if memory else ()
            sites += [write.action.site for write in writes if write.action.operation not in _ENGINES]
        return sites

    def _leaves_behind(self, node: Node | None) -> frozenset[Tensor]:
        return self._reach(node, TRUE, through_zeros=True)

    def _taught(self, node: Node | None, path: Cond) -> frozenset[Tensor]:
        """The leaves to which a gradient that is not all zeros may get from here."""
        return self._reach(node, path, through_zeros=False)

    def _reach(self, root: Node | None, path: Cond, through_zeros: bool) -> frozenset[Tensor]:
        seen = {root} if root else set()
        for node in (pending := list(seen)):
            edges = node.edges if through_zeros else self._live_edges(node, path)
            fresh = {edge.node for edge in edges if self.logic.meets(edge.cond, path)} - seen
            seen |= fresh
            pending += fresh
        return frozenset(node.owner for node in seen if node.owner)

    def _live_edges(self, node: Node, path: Cond) -> list[Edge]:
        if node.operation in FLAT and not node.write:
            return []
        write = node.write
        if not (write and node.operation in OVERWRITES and write.tensor is write.tensor.base):
            return node.edges
        if not self.logic.implies(path, write.cond):
            return node.edges
        return [edge for edge in node.edges[0].node.edges if edge.tensor is not write.tensor]

    def taught_by(self, backward: Backward) -> frozenset[Tensor]:
        path = backward.site.path if backward.site else TRUE
        return frozenset().union(*(self.taught(node, path) for _, node in backward.roots))

    def has_gradient(self, leaf: Tensor, until: int) -> Cond:
        """Going by the backwards since the last clearing that surely happened."""
        has = FALSE
        events = [(site, it) for site, it in self.backwards if leaf in it.delivered and site.time <= until]
        events += [(it.site, None) for it in self.ledger.clearings if leaf in it.leaves and it.site.time <= until]  # type: ignore[misc]
        for site, backward in sorted(events, key=lambda event: event[0].time):
            has = self.logic.either(has, backward.delivered[leaf]) if backward else self.logic.without(has, site.path)
        return has

    # Telling

    def raising(self, site: Site, is_first: bool = True) -> tuple[Severity, tuple[Assumption, ...]] | None:
        """The severity of an error that is raised there. None if the code expects it."""
        caught = catching(site)
        if caught == "expected":
            return None
        loops = [it.loop for it in passes(site) if it.assumed and not is_first]
        own = users_site(site)
        spot = spot_of(own, loops[0]) if loops and own and loops[0] in ast.walk(own.frame.module.outline.tree) else None
        assumptions: tuple[Assumption, ...] = (
            (Assumption("repeats", "", spot.place if spot else None),) if loops else ()
        )
        assumptions += tuple(Assumptions(self.trace).on_the_way_to(site))
        is_certain = not (caught or assumptions) and self.logic.implies(self.m.alive(site.path), site.path)
        return "error" if is_certain else "warning", assumptions


def describe_backward(backward: Backward) -> story.Backward | None:
    spot = spot_of(backward.site)
    return story.Backward(spot, backward.retains != FALSE) if spot else None


def passes(site: Site) -> list[Pass]:
    """Innermost first."""
    found, current = [], site.loop_pass
    while current is not None:
        found.append(current)
        current = current.outer
    return found


def severity_over(sites: Iterable[Site], since: int = 0) -> Severity:
    """Of what grows with each of these runs of a line, counting the skipped passes of the loops that began `since`."""
    count = sum(prod(it.weight for it in passes(site) if it.started >= since) for site in sites)
    return "warning" if count >= LIMITS.many_steps else "information"


def enclosing(site: Site) -> Iterator[ast.AST]:
    """The syntax that spans its line, in the function or module that it runs in."""
    line, function = getattr(site.node, "lineno", 0), site.frame.function
    pending: list[ast.AST] = [function.node if function else site.frame.module.outline.tree]
    for node in pending:
        yield node
        pending += (
            it
            for it in ast.iter_child_nodes(node)
            if getattr(it, "lineno", line) <= line <= getattr(it, "end_lineno", line)
        )


def guards_of(site: Site | None) -> set[ast.If]:
    """The `if` statements around it, and around the calls that lead to it."""
    found: set[ast.If] = set()
    while site is not None:
        found.update(it for it in enclosing(site) if isinstance(it, ast.If))
        site = site.frame.called_from
    return found


def call_path(site: Site | None) -> tuple[ast.AST, ...]:
    """The same for each run of a line by the same calls."""
    nodes = []
    while site is not None:
        nodes.append(site.node)
        site = site.frame.called_from
    return tuple(nodes)


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)
