"""`cut-graph`: a loss, a term of one, or a network that is stepped has lost its graph."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import Literal

from gradguard.autograd.lineage import Lineage, Link, Severance, ancestry, cuts_behind
from gradguard.autograd.tensors import Backward, Tensor
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.frames import Site
from gradguard.interpreter.objects import Instance
from gradguard.rules.story import Assumption, Breach, Severity, Story
from gradguard.stories.breaches.course import FLAGS, Course, call_path, describe_backward, enclosing, grouped, guards_of
from gradguard.stories.breaches.networks import modules_in
from gradguard.stories.breaches.terms import spine, terms_of
from gradguard.stories.spots import spot_of, users_site

RULE = "cut-graph"
# People write these to stop a gradient. The others stop one by the way.
_ON_PURPOSE = ("detach", "no-grad", "gradient")
_COPIES = ("data", "leaf", "poured")
_MODES = frozenset(["enable_grad", "set_grad_enabled"])


def refused(course: Course) -> Iterator[Story]:
    """A backward from a loss that has no graph at all."""
    runs = grouped((call_path(it.site), it) for it in course.tape.backwards if it.site)
    for backwards in runs.values():
        for backward in backwards:
            site = backward.site
            if not (site and course.is_followed(backward) and course.holds(site, backward.tracked ^ TRUE)):
                continue
            stepped = course.stepped_after(backward).keys()
            cuts = _cuts(course, backward.losses, stepped, site) or _cuts(course, backward.losses, None, site)
            if any(_may_be_undone(course, cut) for cut in cuts) or (not cuts and _may_come_from_elsewhere(course)):
                break
            if verdict := course.raising(site, backward is backwards[0]):
                leaves = course.leaves_behind(cuts[0].link.node) if cuts else ()
                yield from _tell(course, backward, cuts[0] if cuts else None, "raises", leaves, *verdict)
            break


def stories(course: Course) -> Iterator[Story]:
    """Each holds whenever its backward runs, so a cut for a warm-up is none."""
    for backwards in grouped((call_path(site), it) for site, it in course.backwards).values():
        stepping = [it for it in backwards if course.stepped_after(it)]
        if not stepping or not all(map(course.is_followed, backwards)):
            continue
        if not any(link.source and link.source.has_cut for link in stepping[0].losses):
            continue
        for judge in (_idle_loss, _idle_terms, _starved_networks):
            told = list(judge(course, stepping[0]))
            for later in stepping[1:]:
                again = {_key(story) for story in judge(course, later)} if told else set()
                told = [story for story in told if _key(story) in again]
            if told:
                yield from told
                break


def _key(story: Story) -> object:
    return story.breach and story.breach.spot.place


def _idle_loss(course: Course, backward: Backward) -> Iterator[Story]:
    """It runs, often because the loss was flagged by hand, and no weight that is stepped gets anything from it."""
    stepped, taught = course.stepped_after(backward), course.taught_by(backward)
    if backward.site and taught.isdisjoint(stepped) and not any(map(course.is_tended, taught)):
        for cut in _cuts(course, backward.losses, stepped, backward.site)[:1]:
            lost = set(stepped) if cut.kind == "frozen" else _hidden_by(course, backward, cut, set(stepped))
            # An optimizer that holds the target network in place of the other has the wrong weights. No cut is wrong.
            is_mixed_up = any(it.relation == "parameter" for it in taught) and _makes_targets(course, backward, lost)
            if not (is_mixed_up or _may_be_undone(course, cut)):
                yield from _tell(course, backward, cut, "loss", lost)


def _idle_terms(course: Course, backward: Backward) -> Iterator[Story]:
    site, stepped = backward.site, course.stepped_after(backward)
    if site is None or backward.is_seeded:
        return

    def is_live(link: Link) -> bool:
        taught = course.taught(link.node, site.path)
        return not taught.isdisjoint(stepped) or any(map(course.is_tended, taught))

    terms = terms_of(backward.losses, is_live)
    # In `loss - loss.detach() + value`, the constants are there to set what the loss reads as.
    if any(not terms.spine.isdisjoint(spine(term)) for _, term in terms.idle):
        return
    # What also feeds a live term is a target, and a term made of it alone is only a constant.
    targets = {_place(cut).node for term in terms.live for cut in cuts_behind(term)} if terms.idle else set()
    earlier = [at.time for at, _ in course.backwards if at.time < site.time and call_path(at) == call_path(site)]
    # A loss that has had its own backward is added only to be shown.
    done = (
        {it for at, other in course.backwards if at.time < site.time for loss in other.losses for it in spine(loss)}
        if terms.idle
        else ()
    )
    for total, term in terms.idle:
        for cut in _cuts(course, [term], stepped, site)[:1] if course.holds(site, term.cond) else ():
            is_past = cut.link.node and cut.link.node.edges and cut.link.node.site.time <= max(earlier, default=-1)
            if cut.kind != "frozen" and _place(cut).node not in targets and not is_past and cut.link.source not in done:
                lost = course.leaves_behind(cut.link.node) & stepped.keys()
                severity: Severity = "information" if _is_switched(cut, backward) else "warning"
                yield from _tell(course, backward, cut, "term", lost, severity, use=total.site)


def _starved_networks(course: Course, backward: Backward) -> Iterator[Story]:
    """They are stepped, this loss depends on them, and no backward ever teaches them anything."""
    stepped = course.stepped_after(backward)
    if course.taught_by(backward).isdisjoint(stepped):
        return
    starved = {leaf for leaf in stepped.keys() - course.taught_by(backward) if leaf.leaf}
    for _, other in course.backwards:
        starved = starved and starved - course.taught_by(other)
    first = course.backwards[0][0].time
    starved = {leaf for leaf in starved if not (course.is_tended(leaf) or course.is_rewritten(leaf, first))}
    if not (starved and backward.site and course.sees_every_backward):
        return
    for cut in _cuts(course, backward.losses, starved, backward.site):
        if cut.kind != "frozen" and not starved.isdisjoint(course.leaves_behind(cut.link.node)):
            lost = _hidden_by(course, backward, cut, starved)
            is_usual = _kind(cut) in _ON_PURPOSE or _makes_targets(course, backward, lost)
            may_be_meant = (is_usual and not _were_singled_out(course, lost)) or _is_switched(cut, backward)
            starved -= lost
            yield from _tell(course, backward, cut, "network", lost, "information" if may_be_meant else "warning")


def _hidden_by(course: Course, backward: Backward, cut: Severance, leaves: set[Tensor]) -> set[Tensor]:
    """One `no_grad` block cuts many operations."""
    links = [cut.link]
    if cut.kind == "no-grad":
        lineages = (it.source for it in ancestry(backward.losses) if it.source)
        links += [link for it in lineages if it.switch and it.switch is cut.lineage.switch for link in it.links]
    return leaves & frozenset().union(*(course.leaves_behind(link.node) for link in links))


def _kind(cut: Severance) -> str:
    """A distribution's `sample()` turns gradients off without the user's saying so."""
    code = cut.lineage.switch.frame.module.outline if cut.kind == "no-grad" and cut.lineage.switch else None
    return "sample" if code and code.origin == "stub" and code.source.path.stem == "distributions" else cut.kind


def _makes_targets(course: Course, backward: Backward, leaves: set[Tensor]) -> bool:
    """As a teacher does, whose labels may come from an `argmax` or through NumPy."""
    links = list(ancestry(backward.losses))
    differences = (it.source.links for it in links if it.source and it.node and it.source.operation == "sub")
    targets = [it for it in links if it.is_target] + [it for sides in differences for it in sides if not it.node]
    return any(not leaves.isdisjoint(course.leaves_behind(link.node)) for link in ancestry(targets) if link.cut)


def _is_switched(cut: Severance, backward: Backward) -> bool:
    """As in `if step < warm_up: x = x.detach()`. The passes that were skipped may go the other way."""
    site = cut.lineage.site
    if _kind(cut) not in _ON_PURPOSE:
        return False
    around = list(enclosing(site))
    own = [it for it in around if isinstance(it, ast.If) and it not in guards_of(backward.site)]
    assigned = {ast.unparse(target) for it in around if isinstance(it, ast.Assign) for target in it.targets}
    rebinds = any(isinstance(it, ast.expr) and ast.unparse(it) in assigned for it in ast.walk(site.node))
    return any(isinstance(it, ast.IfExp) for it in around) or any(it.orelse or rebinds for it in own)


def _were_singled_out(course: Course, leaves: Collection[Tensor]) -> bool:
    """An optimizer was given these in particular, and not as a part of a model whose other weights do learn."""
    built = min((it.site.time for it in course.ledger.groups if any(h.tensor in leaves for h in it.held)), default=-1)
    listed = [it.leaves for it in course.ledger.listings if it.site.time <= built and not it.leaves.isdisjoint(leaves)]
    return built >= 0 and (not any(it.difference(leaves) for it in listed) or _were_left_unfrozen(course, leaves))


def _were_left_unfrozen(course: Course, leaves: Collection[Tensor]) -> bool:
    """As adapters are: the other weights of their network are frozen."""
    if any(gap.kind == "limit" and gap.site.time < course.backwards[0][0].time for gap in course.m.gaps):
        return False  # the loop that freezes them may have been cut short
    models = {it.module for it in course.ledger.listings if isinstance(it.module, Instance)}
    for module in (inner for model in models for inner in modules_in(model)):
        weights = course.networks.parameters(module)
        trained = {it for it in weights if it.leaf}
        if trained and trained != weights and trained.issubset(leaves):
            return True
    return False


def _cuts(course: Course, starts: Collection[Link], leaves: Collection[Tensor] | None, site: Site) -> list[Severance]:
    """That hide some of these leaves, or with None any."""

    def matters(link: Link) -> bool:
        behind = course.leaves_behind(link.node)
        is_hidden = bool(behind) if leaves is None else not behind.isdisjoint(leaves)
        return is_hidden and course.logic.meets(link.cond, site.path)

    cuts = [cut for start in starts for cut in cuts_behind(start, matters) if users_site(_place(cut))]
    # PyTorch's own helpers, such as `weight_norm`, copy weights only to start new ones.
    cuts = [cut for cut in cuts if not (cut.kind in _COPIES and _place(cut).frame.module.outline.origin == "stub")]
    # Behind a `no_grad` or a `detach`, a frozen weight is not what is wrong.
    return sorted(cuts, key=lambda cut: cut.kind == "frozen")


def _may_be_undone(course: Course, cut: Severance) -> bool:
    if cut.kind == "no-grad":
        return course.skips(_MODES)
    if cut.kind != "frozen":
        return False
    return course.may_be_unfrozen(course.leaves_behind(cut.link.node))


def _may_come_from_elsewhere(course: Course) -> bool:
    """Code that did not run, or was not followed, may flag a tensor or add a term."""
    return course.skips(FLAGS) or any(tensor.base.needs for tensor in course.handed_out)


def _place(cut: Severance) -> Site:
    switch = cut.lineage.switch if cut.kind == "no-grad" else None
    return switch if switch and users_site(switch) else cut.lineage.site


def _cure(start: Link, cut: Severance) -> Site | None:
    """Where what was cut is made to need grad again, which only hides the error."""
    pending: list[tuple[Link, Site | None]] = [(start, None)]
    seen: set[Lineage] = set()
    while pending:
        link, flagged = pending.pop()
        if link.node and link.node.owner and link.source and link.source.has_cut:
            flagged = link.node.builder
        if link.source is cut.lineage:
            return flagged
        if link.source and link.source.has_cut and link.source not in seen:
            seen.add(link.source)
            pending += [(inner, flagged) for inner in link.source.links]
    return None


def _tell(
    course: Course,
    backward: Backward,
    cut: Severance | None,
    effect: Literal["raises", "loss", "term", "network"],
    leaves: Collection[Tensor],
    severity: Severity = "warning",
    assumptions: tuple[Assumption, ...] = (),
    use: Site | None = None,
) -> Iterator[Story]:
    spot, stepped = spot_of(_place(cut) if cut else backward.site), course.stepped_after(backward)
    if spot is None:
        return
    if cut and cut.kind in ("frozen", "no-grad") and effect == "raises":
        leaves = stepped.keys()
    step = next((stepped[leaf].site for leaf in leaves if leaf in stepped), None)
    cure = (
        next(filter(None, (_cure(link, cut) for link in backward.losses)), None) if cut and effect == "loss" else None
    )
    yield Story(
        RULE,
        severity,
        backward=describe_backward(backward),
        detail=_kind(cut) if cut else "none",
        cause=spot_of(cut.lineage.site) if cut and _place(cut) is not cut.lineage.site else None,
        use=spot_of(use if effect == "term" else cure),
        assumptions=assumptions,
        breach=Breach(spot, effect, None, course.networks.names(leaves), spot_of(step)),
    )
