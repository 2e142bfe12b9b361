"""Which families of fix to try for a story, best first."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes import (
    breaches,
    carried,
    copies,
    derived,
    forwards,
    modes,
    ordering,
    out_of_place,
    resets,
    rnn,
    rows,
    stores,
)
from gradguard.fixes.candidate import Candidate, Case, Family, attempt, need, require, shaped, stack
from gradguard.fixes.out_of_place import OUT_OF_PLACE
from gradguard.rules.words import NO_GRADIENT, is_update
from gradguard.source.text import Place

_COPY_WRITTEN: list[Family] = [copies.at_argument, copies.at_write, copies.at_alias]


def candidates(case: Case, only: Family | None = None) -> Iterator[tuple[Family, Candidate]]:
    for family in _families(case):
        if only in (None, family):
            with attempt:
                for candidate in family(case):
                    yield family, candidate


def _families(case: Case) -> list[Family]:
    story = case.story
    if story.breach:
        return [*breaches.FAMILIES[story.rule], *([derived.name_parameter] if story.rule == "non-leaf" else [])]
    match story.rule:
        case "freed-graph":
            return [modes.plain_checkpoint, *_for_old_graph(case)]
        case "stale-graph" if _is_written_where_saved(case):
            return [copies.at_save, *_for_old_graph(case)]
        case "stale-graph":
            return _for_old_graph(case)
        case "silent-write" if is_update(story):
            return _for_old_graph(case)
        case "saved-modified" | "silent-write":
            return _for_saved_tensor(case)
        case "leaf-write":
            return _for_leaf(case)
        case "overlap" if story.detail == "operands":
            return [*OUT_OF_PLACE, copies.at_source]
        case "overlap":
            return [copies.at_cause, *OUT_OF_PLACE, *_COPY_WRITTEN]
        case "inference-tensor":
            return [modes.no_grad_for_inference, copies.at_save, *OUT_OF_PLACE, *_COPY_WRITTEN]
        case "rnn-reflatten":
            return [rnn.hoist]
    return [*OUT_OF_PLACE, *_COPY_WRITTEN, copies.at_cause, rows.by_index, out_of_place.unseen_write]


def _for_saved_tensor(case: Case) -> list[Family]:
    """A copy at the save comes first where the write is the point: state on an object, or a recurrence."""
    write, save = case.story.write, case.story.save
    if modes.has_grad_off(case) and not (save and save.what in NO_GRADIENT):
        # A new tensor made there would have no graph.
        return [copies.at_save]
    if case.origin in ("buffer", "parameter"):
        return [copies.at_save, *OUT_OF_PLACE]
    with attempt:
        file, statement = case.statement(write.spot if write else None)
        if save and any(file.holds(statement, place) for place in (save.spot.place, *save.spot.callers)):
            return [*OUT_OF_PLACE, copies.at_save, *_COPY_WRITTEN, out_of_place.unseen_write]
    return [
        *OUT_OF_PLACE,
        copies.at_argument,
        copies.at_write,
        copies.at_save,
        copies.at_alias,
        out_of_place.unseen_write,
    ]


def _is_written_where_saved(case: Case) -> bool:
    """By a layer that adjusts its own weights on each call, and that is called again before the backward."""
    story = case.story
    with attempt:
        require(need(story.write).form != "step" and not (story.carry and story.carry.across_passes))
        file, written = case.statement(need(story.write).spot)
        function = shaped(file.scope(written), ast.FunctionDef)
        trains = any(file.holds(function, place) for place in stack(need(story.backward).spot))
        return file.holds(function, need(story.save).spot.place) and not trains
    return False


def _for_old_graph(case: Case) -> list[Family]:
    carry = case.story.carry
    if carry and carry.across_passes and _repeats_within_statement(case):
        return [ordering.retain_for_grad, ordering.retain_in_loop]
    if carry and carry.across_passes and carried.is_recurrent(case):
        return [
            derived.uncache,
            resets.reset_total,
            resets.fresh_default,
            resets.call_reset,
            resets.reset_kept_total,
            resets.clear_list,
            stores.detach_on_the_way_in,
            forwards.ahead_after_step,
            carried.detach_between_passes,
            carried.detach_in_holders,
            resets.restart_variables,
            resets.reset_attribute,
            carried.detach_where_kept,
            carried.detach_on_entry,
            carried.detach_where_used,
            carried.detach_as_input,
            ordering.retain_for_grad,
            forwards.after_step,
            ordering.retain_until_step,
            ordering.limit_backward,
        ]
    afresh: list[Family] = [derived.uncache, derived.call_again, derived.as_property, derived.into_function]
    if carry and carry.across_passes:
        return [
            derived.name_parameter,
            carried.detach_where_kept,
            forwards.detach_at_frontier,
            ordering.retain_in_loop,
            carried.detach_snapshot,
            derived.into_loop,
            *afresh,
            ordering.retain_until_step,
            ordering.step_after_loop,
            carried.detach_as_input,
            carried.detach_where_used,
            ordering.limit_backward,
            ordering.steps_in_own_loop,
        ]
    cuts: list[Family] = [resets.reset_total, forwards.detach_foreign, forwards.detach_at_frontier, forwards.head_again]
    # For backwards that do not stand in one block: a closure's, a training step's, or those of two calls.
    elsewhere: list[Family] = [*afresh, carried.detach_where_kept, carried.detach_on_entry]
    if case.story.rule == "freed-graph":
        retaining: list[Family] = [
            ordering.retain_graph,
            forwards.again,
            forwards.again_before_return,
            *elsewhere,
            ordering.retain_anyway,
        ]
        return [
            ordering.drop_backward,
            ordering.retain_for_grad,
            forwards.leaf_between,
            *cuts,
            *retaining,
            carried.detach_as_input,
        ]
    return [
        ordering.move_copy,
        ordering.step_after_grad,
        *cuts,
        forwards.short_again,
        ordering.limit_backward,
        ordering.swap_updates,
        ordering.move_step,
        forwards.again,
        forwards.again_before_return,
        modes.no_grad_forward,
        *elsewhere,
        ordering.merge_steps,
    ]


def _repeats_within_statement(case: Case) -> bool:
    """Whether the earlier backward is the same call, in a comprehension."""
    story = case.story
    with attempt:
        file, call = case.call(need(story.freed_by).spot)
        is_same = need(story.freed_by).spot == need(story.backward).spot
        return is_same and any(hasattr(node, "generators") for node in file.ancestors(call))
    return False


def _for_leaf(case: Case) -> list[Family]:
    """An update or a set-up is meant to change the leaf; a step of a forward pass is not."""
    write = case.story.write
    if write is None:
        return []
    computed = [*OUT_OF_PLACE, *_COPY_WRITTEN]
    if not any(_is_in_forward(case, place) for place in stack(write.spot)):
        last_resorts = [modes.no_grad_anyway, out_of_place.spare_parameter, out_of_place.unseen_write]
        return [modes.no_grad_write, *computed, *last_resorts]
    return [*computed, out_of_place.spare_parameter, out_of_place.unseen_write, modes.no_grad_anyway]


def _is_in_forward(case: Case, place: Place) -> bool:
    with attempt:
        file, statement = case.statement(place)
        return str(getattr(file.scope(statement), "name", "")).lstrip("_").startswith("forward")
    return False
