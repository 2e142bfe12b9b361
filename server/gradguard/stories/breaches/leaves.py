"""`non-leaf`: a tensor that is meant to get a gradient is the result of an operation."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from gradguard.autograd.ledger import Held, Reading
from gradguard.autograd.tensors import Tensor
from gradguard.interpreter.frames import Site
from gradguard.interpreter.objects import Instance
from gradguard.libraries.pytorch.run import run_of
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.rules.story import Assumption, Breach, Severity, Story
from gradguard.stories.breaches.course import Course, enclosing
from gradguard.stories.breaches.networks import members, modules_in
from gradguard.stories.spots import spot_of, users_site

RULE = "non-leaf"


def refused(course: Course) -> Iterator[Story]:
    """It is given to an optimizer, or its `.grad`, which is None, is computed with."""
    for group in course.ledger.groups:
        for held in course.sure(group.site, group.held):
            if _is_no_leaf(course, held, group.site) and (verdict := course.raising(group.site)):
                yield from _tell(course, held.tensor, "optimizer", group.site, *verdict)
    for reading, use in _empty_readings(course):
        is_first = reading.site.time == min(
            it.site.time for it in course.ledger.readings if it.site.node is reading.site.node
        )
        if use == "computed" and (verdict := course.raising(reading.site, is_first)):
            yield from _tell(course, reading.held.tensor, "grad", reading.site, *verdict)


def stories(course: Course) -> Iterator[Story]:
    for reading, use in _empty_readings(course):
        leaf = _made_from(reading.held.tensor)
        # Code that asks whether there is a gradient copes with None, unless the tensor was plainly made to get one.
        if use == "passed" or (use == "tested" and leaf and not course.is_tended(leaf) and leaf not in course.owned):
            yield from _tell(course, reading.held.tensor, "grad", reading.site, "warning", effect="other")
    yield from _unregistered(course)


def _is_no_leaf(course: Course, held: Held, site: Site) -> bool:
    tensor = held.tensor
    # `flatten` gives a vector itself back.
    may_be_same = tensor.operation == "flatten" and (tensor.parent is None or (tensor.parent.rank or 0) < 2)
    if may_be_same or tensor in course.ledger.retained or tensor.memory.exposures:
        return False
    is_written = held.node is not None and held.node.write is not None and bool(tensor.origin().leaf)
    return not is_written and course.holds(site, course.logic.without(held.needs, held.leaf))


def _empty_readings(course: Course) -> Iterator[tuple[Reading, str]]:
    first = min((site.time for site, _ in course.backwards), default=None)
    for readings in course.readings.values() if first is not None else ():
        empty = [it for it in readings if it.held.is_known and _is_no_leaf(course, it.held, it.site)]
        empty = [it for it in empty if it.site.time > (first or 0) and users_site(it.site) is it.site]
        if empty and not any(reading.is_set for reading in readings):
            uses = [_use(reading.site) for reading in empty]
            use = "tested" if "tested" in uses else uses[0]
            yield empty[uses.index(use)], use


def _use(site: Site) -> Literal["tested", "computed", "passed"]:
    parent = next((node for node in enclosing(site) if site.node in ast.iter_child_nodes(node)), None)
    negates = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    if negates or isinstance(parent, (ast.Compare, ast.BoolOp, ast.If, ast.IfExp, ast.Assert)):
        return "tested"
    if isinstance(parent, (ast.BinOp, ast.UnaryOp, ast.Attribute, ast.Subscript, ast.AugAssign)):
        return "computed"
    return "passed" if isinstance(site.node, ast.Attribute) else "tested"


def _made_from(tensor: Tensor) -> Tensor | None:
    """The leaf that it is computed from alone, in the statement that made that leaf."""
    node = tensor.base.node
    while node is not None and len({edge.node for edge in node.edges}) == 1:
        node = node.edges[0].node
    if node is None or node.owner is None or node.site.frame is not tensor.site.frame:
        return None
    return node.owner if node.site.node in ast.walk(tensor.site.node) else None


def _unregistered(course: Course) -> Iterator[Story]:
    """`self.scale = nn.Parameter(...).to(device)` is no parameter, so `parameters()` leaves it out."""
    listings = {listing.leaves: listing for listing in reversed(course.ledger.listings)}.values()
    searched: set[Instance] = set()
    for listing in sorted(listings, key=lambda listing: -len(listing.leaves)):
        if not isinstance(listing.module, Instance) or listing.module in searched:
            continue
        update = next((it for it in course.updates if any(leaf in listing.leaves for _, leaf in it.owned)), None)
        if update is None:
            continue
        searched.update(modules := list(modules_in(listing.module)))
        for tensor in (it for module in modules for _, it in members(module)):
            leaf = (
                _made_from(tensor)
                if isinstance(tensor, TensorValue) and tensor.base.needs and not tensor.leaf
                else None
            )
            if not (isinstance(leaf, TensorValue) and leaf.is_parameter and isinstance(tensor, TensorValue)):
                continue
            is_sure = course.holds(update.site, course.has_gradient(leaf, update.site.time))
            if is_sure and leaf not in course.owned and not course.is_tended(leaf):
                yield from _tell(course, tensor, "parameter", update.site, "warning", effect="network")


def _tell(
    course: Course,
    tensor: Tensor,
    detail: str,
    use: Site,
    severity: Severity,
    assumptions: tuple[Assumption, ...] = (),
    effect: Literal["raises", "network", "other"] = "raises",
) -> Iterator[Story]:
    # On a machine with no GPU, the move gives the leaf itself back.
    if tensor.operation in ("to", "cuda") and run_of(course.m).gpu_guessed and _only_moves(tensor):
        severity, assumptions = "warning", (*assumptions, Assumption("may", "the code runs on a CUDA GPU"))
    if spot := spot_of(tensor.site):
        name = course.names.of(tensor, use)
        breach = Breach(spot, effect, name)
        yield Story(RULE, severity, detail=detail, use=spot_of(use), assumptions=assumptions, breach=breach)


def _only_moves(tensor: Tensor) -> bool:
    return bool(tensor.node and all(edge.tensor.dtype == tensor.dtype for edge in tensor.node.edges))
