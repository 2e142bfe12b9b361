"""Takes a loss apart into the terms that are added up in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gradguard.autograd.lineage import Lineage, Link
from gradguard.interpreter.conditions import TRUE

_SUMS = frozenset(["add", "add_", "sub", "sub_", "rsub"])
_GATHERS = frozenset(["stack", "cat"])
_REDUCTIONS = frozenset(["sum", "mean"])
_SCALINGS = frozenset(["mul", "mul_", "div", "div_", "neg", "pos", "clone", "to", "float", "cuda", "cpu"])
ARITHMETIC = _SUMS | _SCALINGS


class Terms(NamedTuple):
    live: list[Link]
    idle: list[tuple[Lineage, Link]]  # each with the sum that it goes into
    spine: set[Lineage]  # the live terms, and the sums and multiples of them


def terms_of(losses: Iterable[Link], is_live: Callable[[Link], bool]) -> Terms:
    """A difference inside a mean is no term: `(x - y.detach()).mean()` has one."""
    terms, pending = Terms([], [], set()), [link for link in losses if is_live(link)]
    while pending:
        link = pending.pop()
        total = link.source
        if total is None or total in terms.spine:
            continue
        terms.spine.add(total)
        if total.operation in _SUMS | _GATHERS:
            pending += filter(is_live, total.links)
            terms.idle.extend((total, term) for term in total.links if not is_live(term))
        elif inner := _scaled(total, is_live):
            pending += inner
        else:
            terms.live.append(link)
    return terms


def _scaled(total: Lineage, is_live: Callable[[Link], bool]) -> list[Link]:
    """What it is a multiple of."""
    if total.operation in _REDUCTIONS:
        return [link for link in total.links if link.source and link.source.operation in _GATHERS]
    live = [link for link in total.links if is_live(link)] if total.operation in _SCALINGS else []
    is_product = len(live) > 1 and any(link.cond == TRUE for link in live)  # else they are one operand's options
    is_divisor = total.operation.startswith("div") and live[:1] != total.links[:1]
    return [] if is_product or is_divisor else live


def spine(term: Link) -> set[Lineage]:
    """The sums and multiples that a term is made of, across any cuts."""
    found: set[Lineage] = set()
    pending = [term]
    while pending:
        lineage = pending.pop().source
        if lineage is not None and lineage not in found:
            found.add(lineage)
            if lineage.operation in ARITHMETIC or any(link.cut for link in lineage.links):
                pending += lineage.links
    return found
