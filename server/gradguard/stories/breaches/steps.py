"""`lost-gradient`: gradients are cleared before a step has used them, or never."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from itertools import pairwise

from gradguard.autograd.ledger import Update
from gradguard.autograd.tensors import Backward, Tensor
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.frames import Site
from gradguard.rules.story import Breach, Severity, Story
from gradguard.stories.breaches.course import (
    Course,
    call_path,
    describe_backward,
    grouped,
    guards_of,
    passes,
    severity_over,
)
from gradguard.stories.spots import spot_of

RULE = "lost-gradient"
_CLEARS = frozenset(["zero_grad"])


def stories(course: Course) -> Iterator[Story]:
    # One line that updates by hand may serve many leaves in turn.
    lines = grouped(((call_path(it.site), None if it.optimizer else it.owned[0][1]), it) for it in course.updates)
    for updates in lines.values():
        severity = severity_over(update.site for update in updates)
        # Where the step comes before the backward, the first one has nothing to lose.
        cleared = [list(_cleared_too_soon(course, update)) for update in updates if course.last_backward(update)]
        yield from cleared[0] if cleared and all(cleared) else _discarded(course, updates)
        yield from next(filter(None, (list(_never_cleared(course, *pair, severity)) for pair in pairwise(updates))), ())


def _cleared_too_soon(course: Course, update: Update) -> Iterator[Story]:
    owned, now = [leaf for _, leaf in update.owned], update.site.time
    teaching = (
        it for it in reversed(course.backwards) if it[0].time <= now and not it[1].delivered.keys().isdisjoint(owned)
    )
    site, backward = next(teaching, (None, None))
    if site is None or backward is None or update.optimizer is None:
        return
    between = [
        it for it in course.ledger.clearings if site.time <= it.site.time <= now and it.leaves.intersection(owned)
    ]
    if not between or any(site.time < at.time <= now and not course.is_followed(it) for at, it in course.backwards):
        return
    # `zero_grad(); step()` after a real step is a known way to quieten a scheduler.
    if any(
        site.time <= it.site.time < now
        and any(leaf in backward.delivered for _, leaf in it.owned)
        and it.optimizer is update.optimizer
        for it in course.updates
    ):
        return
    is_given = any(
        leaf in course.handed_out or any(it.time > between[0].site.time for it in course.clears_by_hand(leaf))
        for leaf in owned
    )
    if not is_given and all(course.holds(update.site, course.has_gradient(leaf, now) ^ TRUE) for leaf in owned):
        yield from tell(course, "cleared", between[0].site, update, backward, backward.delivered.keys() & owned)


def _discarded(course: Course, updates: list[Update]) -> Iterator[Story]:
    """The step waits for every nth backward, as if gradients added up, but each pass clears them."""
    update = updates[-1]
    site, backward = course.last_backward(update) or (None, None)
    if site is None or backward is None or update.optimizer is None or not backward.delivered:
        return
    guards = guards_of(update.site) - guards_of(site)
    if not any(isinstance(node, ast.Mod) for guard in guards for node in ast.walk(guard.test)):
        return
    owned, own_path = {leaf for _, leaf in update.owned}, call_path(update.site)
    stepped = (it for it in course.updates if any(leaf in backward.delivered for _, leaf in it.owned))
    if any(call_path(it.site) != own_path for it in stepped) or any(map(course.is_tended, backward.delivered)):
        return
    for clearing in course.ledger.clearings:
        is_each_pass = clearing.site.loop_pass is site.loop_pass and guards_of(clearing.site) <= guards_of(site)
        if (
            is_each_pass
            and clearing.site.time <= site.time
            and (lost := clearing.leaves & owned & backward.delivered.keys())
        ):
            yield from tell(course, "discarded", clearing.site, update, backward, lost)
            return


def _never_cleared(course: Course, first: Update, second: Update, severity: Severity) -> Iterator[Story]:
    """The gradients of one step are still there when the next backward adds to them."""
    start, end = first.site.time, second.site.time
    between = [it for site, it in course.backwards if start < site.time <= end]
    if not between or first.optimizer is not second.optimizer or course.ledger.clears_unseen:
        return
    used = {leaf for site, it in course.backwards if site.time <= start for leaf in it.delivered}
    stale = {leaf for _, leaf in first.owned if leaf in used and leaf in between[-1].delivered and leaf.lineage}
    stale.intersection_update(leaf for _, leaf in second.owned)
    for clearing in course.ledger.clearings:
        if start <= clearing.site.time <= end:
            stale -= clearing.leaves
    stale = {it for it in stale if not any(start <= at.time <= end for at in course.clears_by_hand(it))}
    if stale and _is_cleared_in_turn(course, between[-1], start, end):
        return
    both_run = course.logic.meets(first.site.path, second.site.path)
    if any(gap.kind == "limit" and start <= gap.site.time <= end for gap in course.m.gaps):
        return  # what was left out may have cleared them
    if stale and both_run and not course.skips(_CLEARS) and stale.isdisjoint(course.handed_out_by(end)):
        yield from tell(course, "uncleared", second.site, second, between[-1], stale, severity=severity)


def _is_cleared_in_turn(course: Course, backward: Backward, start: int, end: int) -> bool:
    """A loop clears gradients one by one. If it is long, it was not run for every weight."""
    sites = [it.site for it in course.ledger.clearings if len(it.leaves) == 1]
    sites += [site for leaf in backward.delivered for site in course.clears_by_hand(leaf)]
    training = {it.loop for it in passes(backward.site)} if backward.site else set()
    return any(start <= it.time <= end and it.loop_pass and it.loop_pass.loop not in training for it in sites)


def tell(
    course: Course,
    detail: str,
    site: Site,
    update: Update,
    backward: Backward,
    leaves: Collection[Tensor],
    built: Site | None = None,
    severity: Severity = "warning",
    name: str | None = None,
    only_modules: bool = False,
) -> Iterator[Story]:
    if spot := spot_of(site):
        breach = Breach(spot, "network", name, course.networks.names(leaves), spot_of(update.site), only_modules)
        cause = spot_of(built)
        yield Story(RULE, severity, backward=describe_backward(backward), detail=detail, cause=cause, breach=breach)
