"""What each tensor's values were computed from, whether or not a gradient can go back that way.

The graph ends where it is cut. A lineage goes on, so it can say what was cut off, and where.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from gradguard.interpreter.conditions import TRUE, Cond
from gradguard.interpreter.frames import Site

if TYPE_CHECKING:
    from gradguard.autograd.tensors import Node, Operand, Tensor

Cut = Literal[
    "detach",
    "data",
    "no-grad",
    "frozen",
    "number",  # `.item()`, `.tolist()`, `float()`
    "numpy",
    "copy",  # `torch.tensor(t)`
    "leaf",  # `nn.Parameter(t)`, `Variable(t)`
    "discrete",  # the operation has no derivative: `argmax`, `>`
    "flat",  # its derivative is zero: `round`
    "overwritten",
    "poured",  # `weight.data = t`, `weight.data.copy_(t)`
    "sent",  # by a collective, such as `all_gather`
    "gradient",  # `autograd.grad` without `create_graph`
]
# PyTorch gives these a node, which sends back zeros. tests/table checks both sets against it.
FLAT = frozenset(["round", "floor", "ceil", "trunc", "fix", "sign", "bernoulli", "normal"])
OVERWRITES = frozenset(["zero_", "fill_", "copy_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_"])
_LEAVE_TORCH: tuple[Cut, ...] = ("number", "numpy")
_FORMALITIES = ("detach", "data")


class Link(NamedTuple):
    """One thing that a value was computed from."""

    cond: Cond
    source: Lineage | None  # None where it is not known
    node: Node | None  # its graph then
    cut: Cut | None = None
    is_target: bool = False  # what a loss function compares its input with


class Lineage:
    __slots__ = ("has_cut", "is_known", "links", "operation", "site", "switch")

    def __init__(self, site: Site, operation: str, links: list[Link], switch: Site | None = None) -> None:
        self.site, self.operation, self.links = site, operation, links
        self.switch = switch  # what had turned gradients off
        self.is_known = True  # nothing that was not followed can have given it a graph
        self.has_cut = False  # here, or further back
        for _, source, node, cut, _ in links:
            if cut is None and (source is None or not source.is_known):
                self.is_known = False
            if (cut and node) or (source and source.has_cut):
                self.has_cut = True


def link_to(tensor: Tensor, cond: Cond = TRUE, cut: Cut | None = None) -> Link:
    base = tensor.base
    return Link(cond, base.lineage, base.node if base.needs else None, cut)


def links_to(operand: Operand, cut: Cut | None = None) -> list[Link]:
    return [link_to(tensor, cond, cut) for cond, tensor in operand]


def is_known(links: Iterable[Link]) -> bool:
    return all(link.cut or (link.source and link.source.is_known) for link in links)


def ancestry(starts: Iterable[Link]) -> Iterator[Link]:
    """These links, and all that lie behind them."""
    seen: set[Lineage] = set()
    for link in (pending := list(starts)):
        yield link
        if link.source is not None and link.source not in seen:
            seen.add(link.source)
            pending += link.source.links


class Severance(NamedTuple):
    """A cut, and the graph that it cut off."""

    kind: Cut
    lineage: Lineage  # of what the cut gave
    link: Link  # to what went into it


def cuts_behind(start: Link, matters: Callable[[Link], bool] = lambda link: True) -> Iterator[Severance]:
    """The nearest cuts that matter, those of an operation's first operand first.

    In `x.detach().numpy()` the detach is only a formality, so the later step gives the cut its kind and its place.
    """
    seen: set[Lineage] = set()
    pending: list[tuple[Lineage | None, tuple[Cut, Lineage] | None]] = [(start.source, None)]
    while pending:
        lineage, later = pending.pop()
        if lineage is None or not lineage.has_cut or lineage in seen:
            continue
        seen.add(lineage)
        further = []
        for link in lineage.links:
            own = (link.cut, lineage) if link.cut in _LEAVE_TORCH else None if link.node else later
            if link.cut and link.node and matters(link):
                yield Severance(*(own or (later if link.cut in _FORMALITIES else None) or (link.cut, lineage)), link)
            else:
                further.append((link.source, own))
        pending += reversed(further)
