"""`unused-input`: `autograd.grad` by a tensor that is not in the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.autograd.backward import reachable
from gradguard.autograd.ledger import Derivative, Held
from gradguard.autograd.lineage import ancestry
from gradguard.autograd.tensors import Backward, Node, Tensor
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.frames import Site
from gradguard.libraries.pytorch.gradients import GRADIENT
from gradguard.rules.story import Breach, Spot, Story
from gradguard.stories.breaches.course import Course, describe_backward
from gradguard.stories.spots import spot_of, users_site

RULE = "unused-input"


def stories(course: Course) -> Iterator[Story]:
    for derivative in course.ledger.derivatives:
        backward, site = derivative.backward, derivative.backward.site
        if not (site and course.is_followed(backward) and course.holds(site, backward.tracked)):
            continue
        graph = _graph(course, backward)
        for position, options in enumerate(derivative.inputs):
            for held in course.sure(site, options):
                detail = _fault(course, derivative, held, graph, site)
                is_first = not any(
                    it.site and it.site.node is site.node for it in course.tape.backwards if it.time < backward.time
                )
                if detail and (verdict := course.raising(site, is_first)) and (spot := _input(site, position)):
                    made = held.node.builder if detail == "flagged" and held.node else held.tensor.site
                    yield Story(
                        RULE,
                        verdict[0],
                        backward=describe_backward(backward),
                        detail=detail,
                        cause=spot_of(made),
                        assumptions=verdict[1],
                        breach=Breach(spot, "raises", course.names.of(held.tensor, site)),
                    )


def _graph(course: Course, backward: Backward) -> list[Node]:
    """A gradient's graph is taken to hold all of the graphs that it was made from."""
    nodes = reachable([node for _, node in backward.roots if node])
    if any(node.operation == GRADIENT for node in nodes):
        earlier = (it for it in course.tape.backwards if it.time <= backward.time and it.retains)
        return reachable([node for it in (backward, *earlier) for _, node in it.roots if node])
    return nodes


def _fault(course: Course, derivative: Derivative, held: Held, graph: list[Node], site: Site) -> str | None:
    tensor = held.tensor
    if course.holds(site, held.needs ^ TRUE):
        is_frozen = tensor.base.lineage is not None and tensor.base.lineage.operation == "frozen"
        return None if (is_frozen and course.may_be_unfrozen([tensor])) or tensor in course.handed_out else "untracked"
    if derivative.allows_unused or held.node is None or not course.holds(site, held.needs):
        return None
    if held.node not in graph:
        # A parameter among many may belong to a layer that a long loop skipped.
        if tensor.relation == "parameter" and tensor.site.loop_pass:
            return None
        used = any(it.source is tensor.lineage and not it.node for it in ancestry(derivative.backward.losses))
        return "flagged" if used and held.node.owner else "absent"
    if tensor is tensor.base or tensor.memory.writes or tensor.operation == "flatten":
        return None
    taken = [edge.tensor for node in graph for edge in node.edges] + [it for it, _ in derivative.backward.roots]
    return None if any(_passes_through(it, tensor) for it in taken if it.base is tensor.base) else "view"


def _passes_through(taken: Tensor | None, view: Tensor) -> bool:
    """The pieces that one call gave count as one, since they are not always told apart."""
    while taken is not None and not (taken.site.node is view.site.node and taken.site.frame is view.site.frame):
        taken = taken.parent
    return taken is not None


def _input(site: Site, position: int) -> Spot | None:
    call = site.node
    if users_site(site) is not site or not isinstance(call, ast.Call):
        return spot_of(site)
    given = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "inputs"), call][0]
    listed = given.elts if isinstance(given, (ast.Tuple, ast.List)) else []
    is_spelt_out = position < len(listed) and not any(isinstance(it, ast.Starred) for it in listed)
    return spot_of(site, listed[position] if is_spelt_out else given)
