"""Which families of fix to try for a story, best first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradguard.fixes import carried, copies, forwards, modes, ordering, out_of_place, resets, rnn
from gradguard.fixes.candidate import Candidate, Case, Family, attempt
from gradguard.rules.words import is_update

_OUT_OF_PLACE: list[Family] = [
    out_of_place.operator,
    out_of_place.twin,
    out_of_place.flag,
    out_of_place.out_keyword,
    out_of_place.masked_fill,
]
_COPY_WRITTEN: list[Family] = [copies.at_argument, copies.at_write, copies.at_alias]


def candidates(case: Case, only: Family | None = None) -> Iterator[tuple[Family, Candidate]]:
    for family in _families(case):
        if only in (None, family):
            with attempt:
                for candidate in family(case):
                    yield family, candidate


def unseen_write(case: Case) -> Iterator[Candidate]:
    """Out of place although something else reads the written memory: the last resort, as its values change."""
    for family in _OUT_OF_PLACE:
        with attempt:
            for candidate in family(case):
                title = f"{candidate.title}, so that other names for the tensor keep its old values"
                effect = "Code that reads the same memory afterwards may compute something else."
                yield replace(candidate, title=title, effect=effect, keeps="leaves")


def _families(case: Case) -> list[Family]:
    story = case.story
    match story.rule:
        case "stale-graph" | "freed-graph":
            return _for_old_graph(case)
        case "silent-write" if is_update(story):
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
    return [*_OUT_OF_PLACE, *_COPY_WRITTEN, copies.at_cause, unseen_write]


def _for_saved_tensor(case: Case) -> list[Family]:
    """A copy at the save comes first where the write is the point: state on an object, or a recurrence."""
    write, save = case.story.write, case.story.save
    if case.origin in ("buffer", "parameter"):
        return [copies.at_save, *_OUT_OF_PLACE]
    with attempt:
        file, statement = case.statement(write.spot if write else None)
        if save and any(file.holds(statement, place) for place in (save.spot.place, *save.spot.callers)):
            return [*_OUT_OF_PLACE, copies.at_save, *_COPY_WRITTEN, unseen_write]
    return [*_OUT_OF_PLACE, copies.at_argument, copies.at_write, copies.at_save, copies.at_alias, unseen_write]


def _for_old_graph(case: Case) -> list[Family]:
    carry = case.story.carry
    if carry and carry.across_passes and carried.is_recurrent(case):
        return [
            resets.reset_total,
            resets.call_reset,
            resets.clear_list,
            carried.detach_between_passes,
            resets.reset_attribute,
            carried.detach_where_kept,
            carried.detach_where_used,
        ]
    if carry and carry.across_passes:
        return [carried.detach_where_kept, forwards.into_loop, carried.detach_where_used, ordering.limit_backward]
    cuts: list[Family] = [resets.reset_total, forwards.detach_foreign, forwards.head_again]
    if case.story.rule == "freed-graph":
        return [ordering.drop_backward, *cuts, ordering.retain_graph, forwards.again]
    return [
        ordering.move_copy,
        *cuts,
        forwards.short_again,
        ordering.limit_backward,
        ordering.swap_updates,
        ordering.move_step,
        forwards.again,
        modes.no_grad_forward,
    ]


def _in_forward(case: Case) -> bool:
    with attempt:
        file, statement = case.statement(case.story.write.spot if case.story.write else None)
        return getattr(file.scope(statement), "name", "") == "forward"
    return False
