"""`lost-gradient`: a weight gets a gradient, but no optimizer that is stepped holds it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.autograd.ledger import Listing, Update
from gradguard.autograd.tensors import Backward, Tensor
from gradguard.interpreter.frames import Site
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.modules import is_module
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.rules.story import Breach, Story
from gradguard.stories.breaches.course import Course, call_path, grouped
from gradguard.stories.breaches.networks import members, modules_in, options
from gradguard.stories.breaches.steps import RULE, tell
from gradguard.stories.spots import spot_of

_STEPS = frozenset(["step"])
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
    left_out = [*_left_out(course)] or [*_made_anew(course)]
    yield from left_out or ([] if is_explained else _other_weights(course))
    yield from _never_stepped(course)


def _orphans(course: Course, update: Update) -> tuple[Backward | None, set[Tensor]]:
    """The leaves that the backward before an update gives a gradient which nothing will use."""
    site, backward = course.last_backward(update) or (None, None)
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
                    name, only_modules, built = _target(site), _holds_only_modules(course, site), groups[0].site
                    yield from tell(
                        course, "listed", site, update, backward, lost, built, name=name, only_modules=only_modules
                    )
            for site, leaf in _plain_tensors(course, listing.module, orphans):
                yield from tell(course, "plain", site, update, backward, [leaf], groups[0].site)
            if thawed := _thawed(course, orphans & listing.leaves, groups[-1].site.time):
                site = course.ledger.thawed[min(thawed, key=lambda leaf: leaf.born)][1]
                yield from tell(course, "thawed", site, update, backward, thawed, groups[0].site)
            now = course.networks.parameters(listing.module)
            # A line that runs in each pass has since replaced what it made for this one.
            makers = {call_path(it.site) for it in now if it.site.time > groups[-1].site.time}
            late = {it for it in orphans if it.site.time > groups[-1].site.time and call_path(it.site) in makers}
            if late:
                detail = "replaced" if listing.leaves & owned - now else "added"
                site = _binding_of(course, late, groups[-1].site.time)
                named = late & now or {it for it in now if call_path(it.site) in {call_path(old.site) for old in late}}
                yield from tell(course, detail, site, update, backward, named, groups[0].site)


def _plain_tensors(course: Course, model: Instance, orphans: set[Tensor]) -> Iterator[tuple[Site, Tensor]]:
    """Those that a constructor makes with `requires_grad=True`, in place of an `nn.Parameter`."""
    for _, held in (member for module in modules_in(model) for member in members(module)):
        if isinstance(held, TensorValue) and held in orphans and not held.is_parameter and held.relation != "buffer":
            function = held.site.frame.function
            if function and function.name == "__init__":
                yield held.site, held


def _thawed(course: Course, leaves: set[Tensor], built: int) -> set[Tensor]:
    """Frozen when the optimizer was built, and left out of it for that reason."""
    spans = {leaf: span for leaf in leaves if (span := course.ledger.thawed.get(leaf))}
    return {leaf for leaf, (frozen, thawed) in spans.items() if frozen.time <= built < thawed.time}


def _never_stepped(course: Course) -> Iterator[Story]:
    """One backward serves two optimizers. Both are cleared, and only one is stepped."""
    stepped = {leaf for update in course.updates for _, leaf in update.owned}
    for group in course.ledger.groups:
        held = {it.tensor for it in group.held}
        if not stepped.isdisjoint(held) or not any(it.leaves == held for it in course.ledger.clearings):
            continue
        for _, backward in course.backwards:
            lost, update = held & backward.delivered.keys(), next(iter(course.stepped_after(backward).values()), None)
            if lost and update and course.sees_every_backward and not any(map(course.is_tended, lost)):
                if not course.skips(_STEPS) and not any(course.is_rewritten(it, group.site.time) for it in lost):
                    yield from tell(course, "unstepped", group.site, update, backward, lost)
                break


def _made_anew(course: Course) -> Iterator[Story]:
    """A layer that `forward` builds, calls and drops has fresh random weights at each step."""
    made: dict[tuple[ast.AST, ...], Tensor] = {}
    for update in course.ledger.updates:
        backward, orphans = _orphans(course, update)
        for leaf in sorted(orphans, key=lambda leaf: leaf.born):
            # A norm's vectors start as the identity, and weights that are written are a fixed filter.
            is_random = leaf.relation == "parameter" and (leaf.rank or 0) > 1 and leaf.operation != "Parameter"
            if not (backward and is_random and _is_in_forward(leaf.site)) or leaf.memory.writes:
                continue
            if made.setdefault(call_path(leaf.site), leaf) is not leaf and course.sees_every_backward:
                yield from tell(course, "anew", leaf.site, update, backward, ())


def _is_in_forward(site: Site | None) -> bool:
    while site is not None and not (site.frame.function and site.frame.function.name == "forward"):
        site = site.frame.called_from
    return site is not None


def _other_weights(course: Course) -> Iterator[Story]:
    """None of an optimizer's weights are in the graph, and those that are belong to no optimizer."""
    for updates in grouped((update.optimizer, update) for update in course.ledger.updates).values():
        update = updates[-1]
        owned, (backward, orphans) = {leaf for _, leaf in update.owned}, _orphans(course, update)
        if not (owned and backward and orphans and len(orphans) == len(backward.delivered)):
            continue
        is_one_model = any(it.leaves & owned and it.leaves & orphans for it in course.ledger.listings)
        is_meant = any(it.relation == "parameter" for it in orphans) or _names(course, owned) & _names(course, orphans)
        if is_one_model or not is_meant or any(map(course.is_tended, owned)):
            continue
        has_gradient = any(course.has_gradient(leaf, update.site.time) for leaf in owned if leaf in backward.delivered)
        built = next((it.site for it in course.ledger.groups if it.optimizer is update.optimizer), None)
        if built and not has_gradient and course.is_followed(backward) and course.sees_every_backward:
            is_late = all(it.site.time > built.time for it in orphans)
            site = _binding_of(course, orphans, built.time) if is_late else built
            yield from tell(course, "replaced" if is_late else "others", site, update, backward, orphans, built)


def _names(course: Course, leaves: set[Tensor]) -> set[str]:
    named = (it for it in course.networks.bindings if isinstance(it.value, TensorValue) and it.value in leaves)
    return {ast.unparse(it.target) for it in named if it.target}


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
        return {value} if value.is_parameter or (value.leaf and not depth) else set()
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
