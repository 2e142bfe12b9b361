"""What a run did on each line of the user's code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.autograd.tensors import Write
from gradguard.interpreter.frames import Frame, Site
from gradguard.interpreter.machine import Machine
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import Batch, Input
from gradguard.source.text import Place
from gradguard.stories.spots import place_of, users_site

Line = tuple[Path, int]


@dataclass
class Lines:
    """A write through a layer also counts for the lines that built the layer and set its flag."""

    visited: set[Line] = field(default_factory=set)  # the functions that were called, by their first line
    executed: set[Line] = field(default_factory=set)
    written: set[Line] = field(default_factory=set)  # writes to tensors
    latent: set[Line] = field(default_factory=set)  # writes that a caller could make harmful
    contested: set[Line] = field(default_factory=set)  # writes, with grad on, to something that was saved
    lasting: set[Line] = field(default_factory=set)  # writes to weights, buffers and other state
    escaped: set[Line] = field(default_factory=set)  # writes, with grad on, to what unknown code was handed
    on_graph: set[Line] = field(default_factory=set)  # writes, with grad on, to something that needs grad
    on_results: set[Line] = field(default_factory=set)  # writes, outside any module, to what a module returned
    saving: set[Line] = field(default_factory=set)  # save a tensor, by themselves or in what they call
    leading_to: dict[Line, Place] = field(default_factory=dict)  # of a cautious run: a write in what the line calls
    handing: dict[Path, set[Place]] = field(default_factory=dict)  # by file: who hands it a graph that it writes to
    without_grad: set[Line] = field(default_factory=set)
    lost: set[Line] = field(default_factory=set)  # writes to what is not known
    settled: set[Line] = field(default_factory=set)  # backwards, and writes whose consequences the run has seen


def line_of(site: Site | None) -> Line | None:
    own = users_site(site)
    return own and (own.frame.module.outline.source.path, getattr(own.node, "lineno", 0))


def lines_written(write: Write) -> list[Line]:
    action = write.action
    line = line_of(action.site)
    return [line, *filter(None, [line_of(action.builder), line_of(action.flag)])] if line else []


def record_lines(m: Machine, assumes_inference: bool, last_whole_backward: int) -> Lines:
    tape, lines = tape_of(m), Lines()
    lines.visited = {(module.outline.source.path, getattr(node, "lineno", 0)) for node, module in m.visited.items()}
    for statement, module in m.executed.items():
        if module.outline.origin == "project":
            path = module.outline.source.path
            lines.executed.update((path, line) for line in _own_lines(statement))
    lines.saving = set() if m.home.lazy else _lines_above(saved.node.site for saved in tape.saves)
    lines.leading_to = _leading_to(tape.writes) if run_of(m).is_cautious else {}
    last_backward = max((event.time for event in tape.backwards if event.site), default=0)
    known: dict[int, list[Line]] = {}
    for write in tape.writes:
        if (at := known.get(id(write.action))) is None:
            at = known[id(write.action)] = lines_written(write)
        origin = write.tensor.origin()
        lost = getattr(origin, "lost", None)
        is_lost = lost is not None and not isinstance(lost, Batch)
        is_contested = bool(write.grad_enabled) and any(saved.time < write.time for saved in origin.memory.saves[:1])
        (lines.lost if is_lost else lines.written).update(at)
        if not write.grad_enabled and not assumes_inference:
            lines.without_grad.update(at)
        is_own = not _is_hidden(write) and not _is_during_construction(write.action.site)
        if is_own and (origin.relation in ("parameter", "buffer") or _is_in_set_up(origin.site)):
            lines.lasting.update(at)
        if is_own and write.grad_enabled and write.tensor.base.needs:
            lines.on_graph.update(at)
            for caller in _callers_since(write.action.site, origin.site.time) if at and not m.home.lazy else ():
                lines.handing.setdefault(at[0][0], set()).add(caller)
        if write.grad_enabled and _is_in_forward(origin.site) and not _is_in_forward(write.action.site):
            lines.on_results.update(at)
        if write.grad_enabled and any(it.time < write.time for it in origin.memory.exposures[:1]):
            lines.escaped.update(at)
        if is_contested:
            lines.contested.update(at)
        # A caller may pass the layer whose result was lost.
        if (origin.relation == "argument" or (is_lost and origin.base.needs)) and write.grad_enabled:
            lines.latent.update(at)
        seen_until = last_whole_backward if is_contested else last_backward
        if not write.grad_enabled or (not is_lost and write.time < seen_until):
            lines.settled.update(at)
    for site, value in run_of(m).lost_writes:
        if line := line_of(site):
            lines.lost.add(line)
            lines.latent.update(
                [line] if (isinstance(value, Input) or value.sources) and not _is_during_construction(site) else []
            )
    lines.without_grad.update(filter(None, map(line_of, () if assumes_inference else run_of(m).lost_without_grad)))
    lines.settled.update(filter(None, (line_of(event.site) for event in tape.backwards if event.has_graph)))
    return lines


def _lines_above(sites: Iterable[Site]) -> set[Line]:
    found: dict[ast.AST, Frame] = {}
    climbed: set[Frame] = set()
    pending = list(sites)
    for site in pending:  # it grows as it goes
        found[site.node] = site.frame
        if site.frame not in climbed and site.frame.called_from:
            climbed.add(site.frame)
            pending.append(site.frame.called_from)
    return {(frame.module.outline.source.path, getattr(node, "lineno", 0)) for node, frame in found.items()}


def _leading_to(writes: Iterable[Write]) -> dict[Line, Place]:
    found: dict[Line, Place] = {}
    sites = (users_site(it.action.site) for it in writes if not _is_hidden(it) and it.tensor.origin().memory.saves)
    for own in {site.frame: site for site in sites if site}.values():
        caller = own.frame.called_from
        while caller is not None:
            if (line := line_of(caller)) and line not in found:
                found[line] = place_of(own)
            caller = caller.frame.called_from
    return found


def _callers_since(site: Site, time: int) -> Iterator[Place]:
    """The functions that called down to a helper after that time."""
    while site.frame.started > time and (caller := site.frame.called_from) and not _is_in_forward(site):
        if function := caller.frame.function:
            yield caller.frame.module.outline.source.place(function.node)
        site = caller


def _is_in_set_up(site: Site) -> bool:
    function = site.frame.function
    return function is None or function.name == "__init__"


def _is_during_construction(site: Site | None) -> bool:
    while site is not None and not (site.frame.function and site.frame.function.name == "__init__"):
        site = site.frame.called_from
    return site is not None


def _is_hidden(write: Write) -> bool:
    """A layer keeps its own books: running statistics, say."""
    action = write.action
    return (action.unrecorded and action.form == "flag") or action.site.frame.module.outline.origin == "stub"


def _is_in_forward(site: Site) -> bool:
    return site.frame.function is not None and site.frame.function.name == "forward"


def _own_lines(statement: ast.stmt) -> range:
    """Of a compound statement, only its header."""
    body = getattr(statement, "body", None)
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or statement.lineno
    return range(statement.lineno, last + 1)
