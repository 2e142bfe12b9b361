"""How far each backward of a run was followed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from gradguard.autograd.tensors import Backward, Tensor
from gradguard.interpreter.frames import Frame, Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import Batch
from gradguard.project.writes import BACKWARDS
from gradguard.rules.story import Lost
from gradguard.source.missing import unknown_call_of
from gradguard.source.text import Place
from gradguard.stories.spots import describe_lost, place_of, users_site


@dataclass(frozen=True)
class Followed:
    place: Place
    models: tuple[str, ...]  # the outermost modules that its graph goes through
    has_weights: bool  # it reaches some that were seen being made
    gaps: tuple[Lost, ...]  # none if the whole graph is known


def backwards_of(m: Machine) -> tuple[Followed, ...]:
    """One for each call in the user's code that runs a backward, as the first time that it had a graph."""
    chosen: dict[Place, Backward] = {}
    for event in tape_of(m).backwards:
        for place in map(place_of, _calls_of(event)):
            if not chosen.setdefault(place, event).has_graph:
                chosen[place] = event
    escapes = {gap.site.node: gap.reason for gap in m.gaps if gap.kind == "escape"}
    return tuple(_follow(place, event, escapes) for place, event in chosen.items())


def _calls_of(event: Backward) -> Iterator[Site]:
    """The call itself, and those of the user's own `backward` methods that wrap it."""
    site = own = users_site(event.site)
    while site is not None:
        if site is own or label_of(site.node) in BACKWARDS:
            yield site
        site = users_site(site.frame.called_from)


def _follow(place: Place, event: Backward, escapes: dict[ast.AST, str]) -> Followed:
    pending = [node for _, node in event.roots if node]
    seen, has_weights = set(pending), False
    gaps = [gap for root, _ in event.roots if (gap := _lost(root))]
    models: dict[Frame, str | None] = {}
    for node in pending:  # it grows as it goes
        has_weights |= node.owner is not None and not getattr(node.owner, "lost", None)
        if node.guess and (site := users_site(node.site)):
            call = unknown_call_of(node.guess.name, node.guess.package)
            reason = escapes.get(node.site.node, f"it goes into {call}")
            gaps.append(Lost(reason.replace("it goes into", "its graph goes through"), place_of(site), "escape"))
        if node.owner is None and node.site.frame not in models:
            models[node.site.frame] = _outermost_module(node.site)
        for edge in node.edges:
            if edge.node not in seen:
                seen.add(edge.node)
                pending.append(edge.node)
    if not has_weights and not gaps:
        gaps.append(Lost("no weight was seen to lead to this loss", place))
    return Followed(place, tuple(dict.fromkeys(filter(None, models.values()))), has_weights, tuple(dict.fromkeys(gaps)))


def _lost(root: Tensor) -> Lost | None:
    lost = getattr(root.origin(), "lost", None)
    return None if isinstance(lost, Batch) or root.base.node else describe_lost(lost)


def _outermost_module(site: Site | None) -> str | None:
    name = None
    while site is not None:
        function = site.frame.function
        if function and function.owner and function.name == "forward" and site.frame.module.outline.origin != "stub":
            receiver = next(iter(site.frame.names.values()), None)
            name = getattr(receiver, "cls", function.owner).name
        site = site.frame.called_from
    return name
