"""What a run computed, as plain data that another run's can be compared with."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.entries import Start
from gradguard.analysis.holders import Holder
from gradguard.analysis.tracing import Reading, Tracing, dtypes_of
from gradguard.autograd.flows import LeafWrite
from gradguard.autograd.lessons import Lesson, Lessons
from gradguard.autograd.tensors import Tensor
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.frames import OutOfBudget, Site
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.stories.spots import users_site

Span = tuple[int, int, int, int]  # a node's lines and byte columns
Line = tuple[Path, int]


class Read(NamedTuple):
    """What one expression gave over a whole run. The numbers are 0 if it never held a tensor."""

    values: int = 0
    flows: int = 0
    dtypes: frozenset[str | None] = frozenset()
    was_unknown: bool = False
    graphs: int = 0  # how many times it gave a tensor with a history
    was_optimizer: bool = False
    was_container: bool = False  # of tensors


class LeafUse(NamedTuple):
    """What the writes to leaves on one line have in common."""

    is_trained: bool  # a parameter, or a leaf that has a gradient
    takes_in_graph: bool


@dataclass(frozen=True)
class Transcript:
    is_missing: bool = False  # the run had no room left for the conditions that it takes
    reads: dict[Path, dict[Span, Read]] = field(default_factory=dict)
    effects: dict[Path, dict[Span, Read]] = field(default_factory=dict)  # of each function, on the tensors it is handed
    left: frozenset[int] = frozenset()  # the last values of the memory that code out of view can reach
    leaf_variables: frozenset[str] = frozenset()  # of the script
    graphs: tuple[int, ...] = ()  # of each loss, and of what was handed to unknown code
    values: tuple[int, ...] = ()  # that reach a loss or leave the tape
    reach: tuple[tuple[int, frozenset[int]], ...] = ()  # for each backward: its loss's value, and the leaves it reaches
    stepped: frozenset[int] = frozenset()  # the leaves that some optimizer stepped while they had a gradient
    written: dict[Line, frozenset[str | None]] = field(default_factory=dict)  # the dtypes of each line's targets
    lost_writes: frozenset[Line] = frozenset()  # to values that may be tensors
    leaf_writes: dict[Line, LeafUse] = field(default_factory=dict)
    graph_writes: frozenset[Line] = frozenset()  # that are steps of a computation
    refused: frozenset[Line] = frozenset()  # the writes that PyTorch would not allow
    alternatives: tuple[tuple[str, ...], ...] = ()  # other arguments that the script would accept
    steps: int = 0
    lessons: tuple[Lesson, ...] = ()  # one for each backward
    teachers: dict[int, frozenset[str]] = field(default_factory=dict)  # the backwards that each leaf's steps used
    leaves: int = 0  # how many were made
    optimizers: int = 0
    holders: dict[Line, tuple[Holder, ...]] = field(default_factory=dict)  # of graphs, at each training loop's end
    # By a backward's line: where its loss takes in a faulty graph that trains only other weights.
    # Each is a choice of expressions, from the outermost call inwards.
    foreign: dict[Line, dict[tuple[tuple[Path, Span], ...], None]] = field(default_factory=dict)


def span_of(node: ast.AST) -> Span:
    lines = getattr(node, "lineno", 0), getattr(node, "end_lineno", 0)
    return lines[0], getattr(node, "col_offset", 0), lines[1], getattr(node, "end_col_offset", 0)


def transcript_of(start: Start) -> Transcript:
    """Empty unless the run was traced."""
    try:
        return _transcript(start.m) if isinstance(start.m, Tracing) else Transcript()
    except (OutOfBudget, RecursionError):
        return Transcript(is_missing=True)


def _transcript(m: Tracing) -> Transcript:
    tape, digest = tape_of(m), m.digest
    m.switch(TRUE)
    escapes = [exposure for exposure in tape.exposures if exposure.gap.kind in ("escape", "limit")]
    handed = (digest.flows.behind(each.tensor, each.node, each.cond, each.time) for each in escapes if each.node)
    written: dict[Line, frozenset[str | None]] = defaultdict(frozenset)
    for write in tape.writes:
        written[_line(write.action.site)] |= frozenset(dtypes_of(write.tensor))
    for hazard in tape.hazards:
        if hazard.rule == "out-argument" and hazard.write:
            written[_line(hazard.write.action.site)] |= frozenset(dtypes_of(hazard.write.tensor))
    lessons = Lessons(digest.passes, tape.writes, digest.identity)
    return Transcript(
        reads=_by_span(m.readings),
        effects=_by_span(m.effects),
        left=_left(m, [exposure.tensor for exposure in escapes]),
        leaf_variables=_leaf_variables(m),
        graphs=(*digest.graphs, hash(frozenset(handed))),
        values=tuple(digest.observed),
        reach=tuple(digest.losses),
        stepped=frozenset(digest.stepped),
        written=dict(written),
        lost_writes=frozenset(_line(site) for site, _ in run_of(m).lost_writes),
        leaf_writes=_leaf_uses(m),
        graph_writes=frozenset(_line(write.action.site) for write in digest.graph_writes),
        refused=frozenset(_line(each.write.action.site) for each in tape.hazards if each.write and not each.backward),
        alternatives=tuple(alternative.arguments for alternative in invocation_of(m).alternatives),
        steps=m.steps,
        lessons=lessons.each(),
        teachers=lessons.teachers(),
        leaves=digest.leaves,
        optimizers=len({write.action.builder for write in tape.writes if write.action.form == "step"}),
        holders={line: tuple(found) for line, found in m.holders.items()},
        foreign=_foreign(m, lessons),
    )


def _by_span(readings: dict[ast.AST, Reading]) -> dict[Path, dict[Span, Read]]:
    found: dict[Path, dict[Span, Read]] = defaultdict(dict)
    for node, each in readings.items():
        read = Read(
            each.values,
            each.flows,
            frozenset(each.dtypes),
            each.was_unknown,
            each.graphs,
            each.was_optimizer,
            each.was_container,
        )
        found[each.module.outline.source.path][span_of(node)] = read
    return dict(found)


def _left(m: Tracing, escaped: list[Tensor]) -> frozenset[int]:
    """Unknown code may have kept what it was handed or what it returned, and skipped code may read what it names."""
    skipped = [tensor for node, held in m.skipped.items() if node not in m.readings for tensor in held]
    origins = (write.tensor.origin() for write in tape_of(m).writes)
    returned = [origin for origin in origins if _comes_from_unknown_code(origin)]
    return m.digest.of([(TRUE, tensor) for tensor in dict.fromkeys([*escaped, *skipped, *returned])])


def _comes_from_unknown_code(tensor: Tensor) -> bool:
    node = tensor.node
    while node is not None and node.write is not None and len(node.edges) > 1:
        node = node.edges[1].node
    return getattr(tensor, "lost", None) is not None or (node is not None and node.guess is not None)


def _leaf_variables(m: Tracing) -> frozenset[str]:
    """A later cell, or a debugger, may ask these for their gradients."""
    variables = m.home.frame.names.items()
    return frozenset(
        name for name, held in variables if isinstance(held, TensorValue) and held.node and held.node.owner is held
    )


def _leaf_uses(m: Tracing) -> dict[Line, LeafUse]:
    def is_trained(each: LeafWrite) -> bool:
        return each.had_gradient or getattr(each.write.tensor.base, "is_parameter", False)

    uses: dict[Line, LeafUse] = {}
    for each in m.digest.flows.leaf_writes:
        line = _line(each.write.action.site)
        earlier = uses.get(line, LeafUse(True, False))
        uses[line] = LeafUse(earlier.is_trained and is_trained(each), earlier.takes_in_graph or each.takes_in_graph)
    return uses


def _foreign(m: Tracing, lessons: Lessons) -> dict[Line, dict[tuple[tuple[Path, Span], ...], None]]:
    found: dict[Line, dict[tuple[tuple[Path, Span], ...], None]] = defaultdict(dict)
    faulty = {hazard.node for hazard in tape_of(m).hazards if hazard.node}
    for backward, node, edge in lessons.foreign_edges(faulty) if faulty else ():
        readers = m.readers.get(edge.tensor, ())
        choices = [
            (site.frame.module.outline.source.path, span_of(part))
            for site in reversed(list(_stack(node.site)))
            for part in ast.walk(site.node)
            if part in readers and isinstance(site.node, ast.expr | ast.AugAssign | ast.Assign)
        ]
        if choices:
            found[_line(backward.site)][tuple(choices)] = None
    return dict(found)


def _stack(site: Site | None) -> Iterator[Site]:
    while site is not None:
        yield site
        site = site.frame.called_from


def _line(site: Site) -> Line:
    site = users_site(site) or site
    return site.frame.module.outline.source.path, getattr(site.node, "lineno", 0)
