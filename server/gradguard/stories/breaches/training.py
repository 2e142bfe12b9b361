"""What a loss trains, for its hover."""

from __future__ import annotations

from collections.abc import Collection

from gradguard.autograd.tensors import Tensor
from gradguard.rules.story import Training
from gradguard.stories.breaches.course import Course
from gradguard.stories.breaches.terms import terms_of
from gradguard.stories.spots import spot_of
from gradguard.stories.trace import Trace


def training_of(trace: Trace, tensors: Collection[Tensor]) -> Training | None:
    """None unless some backward starts from one of them, or from a sum that holds it."""
    course, found = Course(trace), []
    for site, backward in course.backwards:
        terms = terms_of(backward.losses, lambda link: link.node is not None)
        parts = {*terms.spine, *(term.source for _, term in terms.idle)} - {None}
        own = [node for root, node in backward.roots if root in tensors]
        summed = [it.node if it.needs else None for it in tensors if it.base is it and it.lineage in parts]
        if own or summed:
            taught = frozenset().union(*(course.taught(node, site.path) for node in own or summed))
            found.append((backward, not own, taught))
    if not found or (spot := spot_of(found[0][0].site)) is None:
        return None
    trained = {leaf for backward, _, taught in found for leaf in taught if leaf in course.stepped_after(backward)}
    others = {leaf for _, _, taught in found for leaf in taught} - trained
    is_complete = not trace.stop and all(course.is_followed(backward) for backward, _, _ in found)
    is_complete = is_complete and course.handed_out.isdisjoint(others)
    return Training(spot, found[0][1], course.networks.names(trained), course.networks.names(others), is_complete)
