"""Turns the observations of one subject into a decision tree of behaviours."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from gradguard.libraries.facts import Behaviour, Family, Result, Saved
from gradguard.libraries.table import Row

from .observe import Observation, SeenResult

# Free text, or values whose kind says nothing of what is saved.
_NEVER_SPLIT = {"equation", "kernel_size", "stride", "dilation", "output_size", "size", "scale_factor", "shape"}
# Some kinds of these settle the facts, though others leave them in doubt.
_ALWAYS_SPLIT = {"attn_mask", "index", "n", "s", "ord"}
# A call with more slots than this is a whole block, where only the last bias could escape being freed.
_MOST_SLOTS_FOR_FREES = 4
# Facts that are worth a split on one slot only.
_DECIDED_BY: dict[Hashable, str] = {"rank": "keepdim", "family": "rounding_mode"}


def tree(seen: list[Observation], used: frozenset[str] = frozenset()) -> Row:
    """Splits on features for as long as that explains why the observations disagree."""
    slots = [
        slot
        for slot in dict.fromkeys(slot for it in seen for slot in it.features)
        if slot not in used and slot.removeprefix("self.") not in _NEVER_SPLIT and len(_groups(seen, [slot])) > 1
    ]
    explained = _disputed(seen) - {fact for group in _groups(seen, slots).values() for fact in _disputed(group)}
    explained -= {fact for fact, slot in _DECIDED_BY.items() if slot not in slots}
    forced = [slot for slot in slots if slot in _ALWAYS_SPLIT]
    if not explained and not forced:
        leaf: Row = _encoded(_merge(seen))
        return leaf

    def left_over(slot: str) -> tuple[int, int]:
        # A slot without which nothing explains the facts comes before one that merely goes along with them.
        others = _groups(seen, [other for other in slots if other != slot]).values()
        needed = any(_disputed(group) & explained for group in others)
        return not needed, sum(len(it) * len(_disputed(it) & explained) for it in _groups(seen, [slot]).values())

    deciding = [slot for fact, slot in _DECIDED_BY.items() if explained == {fact}]
    best = min(forced or deciding or slots, key=left_over)
    otherwise = tree(seen, used | {best})
    cases = {key: tree(group, used | {best}) for (key,), group in sorted(_groups(seen, [best]).items())}
    cases = {key: case for key, case in cases.items() if json.dumps(case) != json.dumps(otherwise)}
    return {"on": best, "cases": cases, "else": otherwise} if cases else otherwise


def only_saves(tree: Row) -> Row:
    if "on" not in tree:
        return {"saves": tree.get("saves", [])}
    otherwise = only_saves(tree["else"])
    cases = {key: own for key, case in tree["cases"].items() if (own := only_saves(case)) != otherwise}
    return {"on": tree["on"], "cases": cases, "else": otherwise} if cases else otherwise


def _groups(seen: list[Observation], slots: list[str]) -> dict[tuple[str, ...], list[Observation]]:
    groups = defaultdict(list)
    for it in seen:
        groups[tuple(it.features.get(slot, "none") for slot in slots)].append(it)
    return groups


def _disputed(seen: list[Observation]) -> set[Hashable]:
    values = defaultdict(set)
    for it in seen:
        for fact, value in _facts(it):
            values[fact].add(value)
    return {fact for fact, found in values.items() if len(found) > 1}


def _facts(it: Observation) -> Iterator[tuple[Hashable, Hashable]]:
    yield "nesting", it.nesting
    if it.frees is not None and len(it.grad_from) <= _MOST_SLOTS_FOR_FREES:
        yield "frees", it.frees
    if it.results:
        yield "rank", it.results[0].keeps_rank
        yield "family", _family(it.results[0].families)
    yield from ((("alias", index), result.alias) for index, result in enumerate(it.results))
    yield from ((("writes", slot), written) for slot, written in it.writes.items())
    yield from ((("grad", slot), flows) for slot, flows in it.grad_from.items())
    yield from ((("saves", save), frozenset(found)) for save, found in it.saves.items())


def _merge(seen: list[Observation]) -> Behaviour:
    """What all agree on is sure. A slot that holds no tensor in an observation gets no vote from it."""
    nesting: Any = Counter(it.nesting for it in seen).most_common(1)[0][0]
    alike = [it for it in seen if it.nesting == nesting]
    slots = list(dict.fromkeys(slot for it in seen for slot in it.writes))
    grad_from = tuple(slot for slot in slots if any(it.grad_from.get(slot) for it in seen))
    writes = tuple(slot for slot in slots if all(it.writes.get(slot, True) for it in seen))
    if nesting == "many":
        results = [_merge_result([result for it in alike for result in it.results])]
    else:
        results = [_merge_result(list(column)) for column in zip(*(it.results for it in alike), strict=True)]
    overlaps = {it.overlap for it in seen if it.overlap} if writes else set()
    return Behaviour(
        results=tuple(results),
        nesting=nesting,
        fields=alike[0].fields,
        grad_from=grad_from,
        saves=tuple(save for what in [*slots, *range(len(results))] for save in _merge_saves(seen, what, grad_from)),
        writes=writes,
        frees={it.frees for it in seen} - {None} == {True},
        refuses_overlap=bool(overlaps),
        overlap_needs_backward="backward" in overlaps,
        unrecorded=tuple(slot for slot in writes if any(slot in it.unrecorded for it in seen)),
    )


def _merge_saves(seen: list[Observation], what: str | int, grad_from: tuple[str, ...]) -> Iterator[Saved]:
    outcomes = {slot: {saved for it in seen for saved in it.saves.get((what, slot), ())} for slot in grad_from}
    copies = any(what in it.copies_strided for it in seen)
    for sure, wanted in ((True, {True}), (False, {True, False})):
        slots = tuple(slot for slot, found in outcomes.items() if found == wanted)
        if slots:
            yield Saved(what, () if slots == grad_from else slots, sure, copies)


def _merge_result(seen: list[SeenResult]) -> Result:
    aliases = Counter(it.alias for it in seen if it.alias)
    alias: Any = max(aliases, key=aliases.__getitem__, default=(None, None))
    if len({sort for sort, _ in aliases}) > 1:
        alias = "view", alias[1]  # the sort that claims least
    return Result(
        family=_family(pair for it in seen for pair in it.families),
        differentiable=any(it.differentiable for it in seen),
        alias=alias[0],
        alias_of=alias[1],
        alias_sure=not aliases or all(it.alias and it.alias[1] == alias[1] for it in seen),
        keeps_rank=all(it.keeps_rank for it in seen),
        inner_view=any(it.inner_view for it in seen),
        column_major={it.column_major for it in seen} - {None} == {True},
    )


def _family(pairs: Iterable[tuple[Family | None, Family]]) -> Family | None:
    distinct = set(pairs)
    found = {result for _, result in distinct}
    return found.pop() if len(found) == 1 and any(given != result for given, result in distinct) else None


def _encoded(value: Any) -> Any:
    """As JSON, without the fields that have their default."""
    if is_dataclass(value):
        pairs = ((it, getattr(value, it.name)) for it in fields(value))
        return {it.name: _encoded(own) for it, own in pairs if own != it.default}
    return [_encoded(item) for item in value] if isinstance(value, tuple) else value
