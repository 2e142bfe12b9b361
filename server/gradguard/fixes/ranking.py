"""Which families of fix to try for a story, best first."""

from __future__ import annotations

from collections.abc import Iterator

from gradguard.fixes import carried, copies, modes, ordering, out_of_place, rnn
from gradguard.fixes.candidate import Candidate, Case, Family, attempt

_OUT_OF_PLACE: list[Family] = [
    out_of_place.operator,
    out_of_place.twin,
    out_of_place.flag,
    out_of_place.out_keyword,
    out_of_place.masked_fill,
]
_COPY_WRITTEN: list[Family] = [copies.at_argument, copies.at_write, copies.at_alias]


def candidates(case: Case) -> Iterator[Candidate]:
    for family in _families(case):
        with attempt:
            yield from family(case)


def _families(case: Case) -> list[Family]:
    story = case.story
    match story.rule:
        case "stale-graph" | "freed-graph":
            return _for_old_graph(case)
        case "silent-write" if story.network or (story.write and story.write.form in ("step", "load")):
            return _for_old_graph(case)
        case "saved-modified" | "silent-write":
            return _for_saved_tensor(case)
        case "leaf-write" if case.origin == "result" and _in_forward(case):
            return [*_OUT_OF_PLACE, *_COPY_WRITTEN, modes.no_grad_write]
        case "leaf-write":
            return [modes.no_grad_write, *_OUT_OF_PLACE, *_COPY_WRITTEN]
        case "overlap" if story.detail == "operands":
            return [*_OUT_OF_PLACE, copies.at_source]
        case "overlap":
            return [copies.at_cause, *_OUT_OF_PLACE, *_COPY_WRITTEN]
        case "inference-tensor":
            return [modes.no_grad_for_inference, copies.at_save, *_OUT_OF_PLACE, *_COPY_WRITTEN]
        case "rnn-reflatten":
            return [rnn.hoist]
    return [*_OUT_OF_PLACE, *_COPY_WRITTEN, copies.at_cause]


def _for_saved_tensor(case: Case) -> list[Family]:
    """A copy at the save comes first where the write is the point: state on an object, or a recurrence."""
    write, save = case.story.write, case.story.save
    if case.origin in ("buffer", "parameter"):
        return [copies.at_save, *_OUT_OF_PLACE]
    with attempt:
        file, statement = case.statement(write.spot if write else None)
        if save and any(file.holds(statement, place) for place in (save.spot.place, *save.spot.callers)):
            return [*_OUT_OF_PLACE, copies.at_save, *_COPY_WRITTEN]
    return [*_OUT_OF_PLACE, copies.at_argument, copies.at_write, copies.at_save, copies.at_alias]


def _for_old_graph(case: Case) -> list[Family]:
    carry = case.story.carry
    if carry and carry.across_passes and carried.is_recurrent(case):
        return [
            carried.reset_total,
            carried.call_reset,
            carried.detach_between_passes,
            carried.clear_list,
            carried.reset_attribute,
            carried.detach_where_kept,
            carried.detach_where_used,
        ]
    if carry and carry.across_passes:
        return [carried.detach_where_kept, ordering.forward_in_loop, carried.detach_where_used, ordering.limit_backward]
    # Within one iteration, a detach is right only where the later loss has no business in the old graph.
    cut: Family = ordering.head_again if ordering.trains_through_carry(case) else carried.detach_where_used
    if case.story.rule == "freed-graph":
        return [carried.reset_total, ordering.drop_backward, cut, ordering.retain_graph, ordering.forward_again]
    return [
        carried.reset_total,
        cut,
        ordering.short_forward_again,
        ordering.swap_updates,
        ordering.move_update,
        ordering.forward_again,
        modes.no_grad_forward,
        ordering.limit_backward,
    ]


def _in_forward(case: Case) -> bool:
    with attempt:
        file, statement = case.statement(case.story.write.spot if case.story.write else None)
        return getattr(file.scope(statement), "name", "") == "forward"
    return False
