"""`lost-gradient`: the gradient is computed, and the update does not get it, or gets old ones too."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise

from gradguard.autograd.ledger import Listing, Update
from gradguard.autograd.tensors import Backward, Tensor
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.frames import Site
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.modules import is_module
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.rules.story import Breach, Severity, Story
from gradguard.stories.breaches.course import Course, call_path, describe_backward, grouped, severity_over
from gradguard.stories.breaches.networks import members, modules_in, options
from gradguard.stories.spots import spot_of

RULE = "lost-gradient"
_CLEARS = frozenset(["zero_grad"])
_ADOPTS = frozenset(["add_param_group", "add_module", "register_module", "register_parameter"])


def refused(course: Course) -> Iterator[Story]:
    """An optimizer that is given no parameters, since all of the model's layers are in plain lists."""
    for group in course.ledger.groups:
        is_only = sum(it.optimizer is group.optimizer for it in course.ledger.groups) == 1
        listings = [it for it in course.ledger.listings if it.site.node in ast.walk(group.site.node) and not it.leaves]
        for listing in listings if group.is_empty and is_only and not course.skips(_ADOPTS) else ():
            for site, leaves in _in_plain_lists(course, listing):
                verdict = course.raising(group.site)
                if verdict and (spot := spot_of(site)) and not any(map(course.is_tended, leaves)):
                    breach = Breach(spot, "raises", _target(site), holds_only_modules=_holds_only_modules(course, site))
                    use = spot_of(group.site)
                    yield Story(RULE, verdict[0], detail="empty", use=use, assumptions=verdict[1], breach=breach)


def stories(course: Course, is_explained: bool) -> Iterator[Story]:
    """`is_explained`: another story already says why an optimizer gets no gradients."""
    for updates in grouped((call_path(update.site), update) for update in course.updates).values():
        severity = severity_over(update.site for update in updates)
        cleared = [list(_cleared_too_soon(course, update)) for update in updates]
        yield from cleared[0] if all(cleared) else ()
        yield from next(filter(None, (list(_never_cleared(course, *pair, severity)) for pair in pairwise(updates))), ())
    left_out = list(_left_out(course))
    yield from left_out or ([] if is_explained else _other_weights(course))


def _last_backward(course: Course, update: Update) -> tuple[Site, Backward] | None:
    return next((it for it in reversed(course.backwards) if it[0].time <= update.site.time), None)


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
        leaf in course.handed_out or max(course.clears_by_hand(leaf), default=0) > between[0].site.time
        for leaf in owned
    )
    if not is_given and all(course.holds(update.site, course.has_gradient(leaf, now) ^ TRUE) for leaf in owned):
        yield from _tell(course, "cleared", between[0].site, update, backward, backward.delivered.keys() & owned)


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
    stale = {it for it in stale if not any(start <= time <= end for time in course.clears_by_hand(it))}
    both_run = course.logic.meets(first.site.path, second.site.path)
    if stale and both_run and stale.isdisjoint(course.handed_out) and not course.skips(_CLEARS):
        yield from _tell(course, "uncleared", second.site, second, between[-1], stale, severity=severity)


def _orphans(course: Course, update: Update) -> tuple[Backward | None, set[Tensor]]:
    """The leaves that the backward before an update gives a gradient which nothing will use."""
    site, backward = _last_backward(course, update) or (None, None)
    if site is None or backward is None:
        return None, set()
    unowned = backward.delivered.keys() - course.owned
    return backward, {it for it in unowned if not course.is_tended(it) and not course.is_rewritten(it, site.time)}


def _left_out(course: Course) -> Iterator[Story]:
    """Layers of a model that `parameters()` did not give, when it was asked for an optimizer."""
    judged: set[Tensor] = set()
    for update in course.updates:
        backward, orphans = _orphans(course, update)
        orphans -= judged
        judged |= orphans
        if not orphans or backward is None or course.trace.stop or course.skips(_ADOPTS):
            continue
        groups = [group for group in course.ledger.groups if group.optimizer is update.optimizer]
        owned = {leaf for _, leaf in update.owned}
        for listing in course.ledger.listings if groups else ():
            is_given = listing.site.time <= groups[-1].site.time and listing.leaves & owned
            if not is_given or not isinstance(listing.module, Instance):
                continue
            for site, leaves in _in_plain_lists(course, listing):
                if lost := leaves & orphans:
                    yield from _tell(course, "listed", site, update, backward, lost, groups[0].site)
            now = course.networks.parameters(listing.module)
            if late := {it for it in now & orphans if it.site.time > groups[-1].site.time}:
                is_replaced = bool(listing.leaves & owned - now)
                detail, severity = ("replaced", "warning") if is_replaced else ("added", "information")
                site = _binding_of(course, late, groups[-1].site.time)
                yield from _tell(course, detail, site, update, backward, late, groups[0].site, severity)  # type: ignore[arg-type]


def _other_weights(course: Course) -> Iterator[Story]:
    """None of an optimizer's weights are in the graph, and those that are belong to no optimizer."""
    for updates in grouped((update.optimizer, update) for update in course.ledger.updates).values():
        update = updates[-1]
        owned, (backward, orphans) = {leaf for _, leaf in update.owned}, _orphans(course, update)
        if not (owned and backward and orphans and len(orphans) == len(backward.delivered)):
            continue
        is_one_model = any(it.leaves & owned and it.leaves & orphans for it in course.ledger.listings)
        if is_one_model or not any(it.relation == "parameter" for it in orphans) or any(map(course.is_tended, owned)):
            continue
        has_gradient = any(course.has_gradient(leaf, update.site.time) for leaf in owned if leaf in backward.delivered)
        built = next((it.site for it in course.ledger.groups if it.optimizer is update.optimizer), None)
        if built and not has_gradient and course.is_followed(backward) and course.sees_every_backward:
            is_late = all(it.site.time > built.time for it in orphans)
            site = _binding_of(course, orphans, built.time) if is_late else built
            yield from _tell(course, "replaced" if is_late else "others", site, update, backward, orphans, built)


def _in_plain_lists(course: Course, listing: Listing) -> Iterator[tuple[Site, set[Tensor]]]:
    """The layers that a module builds and keeps in a list or a dictionary, by the statement that sets that."""
    for module in modules_in(listing.module) if isinstance(listing.module, Instance) else ():
        for _, held in members(module) if module.cls.node else ():
            if not isinstance(held, (Sequence, Mapping)):
                continue
            leaves = {it for it in _leaves_in(course, held) - listing.leaves if it.site.time >= module.site.time}
            binding = (
                next(
                    (
                        it
                        for it in course.networks.bindings
                        if it.value is held and isinstance(it.target, ast.Attribute)
                    ),
                    None,
                )
                if leaves
                else None
            )
            # `self.teacher = [teacher]` is the usual way to keep a module out of `parameters()`.
            listed = getattr(getattr(binding.site.node, "value", None), "elts", ()) if binding else ()
            if binding and len(listed) != 1:
                yield binding.site, leaves


def _holds_only_modules(course: Course, site: Site) -> bool:
    held = (binding.value for binding in course.networks.bindings if binding.site is site)
    return all(is_module(option) for value in held for part in value.parts() for option in options(part))


def _leaves_in(course: Course, value: Value, depth: int = 3) -> set[Tensor]:
    if isinstance(value, TensorValue):
        return {value} if value.is_parameter else set()
    if isinstance(value, Instance):
        return set(course.networks.parameters(value)) if is_module(value) else set()
    parts = value.parts() if isinstance(value, (Sequence, Mapping)) and depth else ()
    return {leaf for part in parts for option in options(part) for leaf in _leaves_in(course, option, depth - 1)}


def _binding_of(course: Course, leaves: set[Tensor], since: int) -> Site:
    """The outermost statement that puts the first of these weights in place."""
    first = min(leaves, key=lambda leaf: leaf.born)
    later = (it for it in course.networks.bindings if it.site.time >= max(since, first.site.time))
    holding = [it.site for it in later if any(first in _leaves_in(course, option, 0) for option in options(it.value))]
    return min(holding, key=lambda site: site.frame.depth, default=first.site)


def _target(site: Site) -> str | None:
    targets = getattr(site.node, "targets", None) or [getattr(site.node, "target", None)]
    return ast.unparse(targets[0]) if targets[0] else None


def _tell(
    course: Course,
    detail: str,
    site: Site,
    update: Update,
    backward: Backward,
    leaves: Collection[Tensor],
    built: Site | None = None,
    severity: Severity = "warning",
) -> Iterator[Story]:
    if spot := spot_of(site):
        name = _target(site) if detail == "listed" else None
        breach = Breach(spot, "network", name, course.networks.names(leaves), spot_of(update.site))
        breach = replace(breach, holds_only_modules=detail == "listed" and _holds_only_modules(course, site))
        yield Story(
            RULE, severity, backward=describe_backward(backward), detail=detail, cause=spot_of(built), breach=breach
        )
