"""Turns a failed backward into an account of the save, the write and the backward."""

from __future__ import annotations

import re

from torch import Tensor

from gradguard.runtime import graph
from gradguard.runtime.graph import Node, Origin
from gradguard.runtime.report import Account, Event, location
from gradguard.runtime.stacks import Stack
from gradguard.runtime.writes import DATA_ALIAS, History, Site, Write, WriteLog, base_of

_MODIFIED = re.compile(r"modified by an inplace operation: \[(\S+) (\[.*?\])\].*version (\d+); expected version (\d+)")
_FREED = "backward through the graph a second time"
_LATER_WRITES_SHOWN = 3
_UNSEEN = "by code that cannot be watched: a compiled extension, TorchScript, or a line outside `watch()`"


def diagnose(error: str, node: Node, consumers: dict[Node, Node], backward: Stack, log: WriteLog) -> Account | None:
    """`node` is the one that raised."""
    needed = Event("needed by", backward)
    if _FREED in error:
        headline = "this backward goes through a graph that an earlier one has freed"
        return Account("freed-graph", headline, (save_event(node, consumers, None), *_freeing(node, consumers), needed))
    if not (match := _MODIFIED.search(error)):
        return None
    shape, version, expected = match[2], int(match[3]), int(match[4])
    refused = (save for save in graph.refused_tensors(node, error) if save[1]._version == version)
    name, tensor = next(refused, (None, None))
    if tensor is not None:
        choices = [_writes_to(tensor, log, expected, version)]
    else:
        choices = _writes_by_version(graph.origin_of(node, consumers)[0], log, expected, version)
    writes = choices[0] if choices else []
    events = [save_event(node, consumers, name)]
    if writes:
        events.append(write_event(writes[0].site))
        later = dict.fromkeys(write.site for write in writes if write.site.stack != writes[0].site.stack)
        seen = [site for site in later if site.operation][:_LATER_WRITES_SHOWN]
        events += [Event("and again at", site.stack, f"by `{site.operation}`") for site in seen]
    else:
        events.append(Event("written at", (), _UNSEEN))
    events += [
        Event("or else at", other[0].site.stack, "to another tensor of that version")
        for other in choices[1 : 1 + _LATER_WRITES_SHOWN]
    ]
    stale = bool(writes) and writes[0].is_parameter and "max_norm" not in writes[0].site.operation
    headline = f"a {'parameter' if stale else 'tensor'} of shape {shape} was written after it was saved for backward"
    return Account("stale-graph" if stale else "saved-modified", headline, (*events, needed))


def _freeing(node: Node, consumers: dict[Node, Node]) -> list[Event]:
    if graph.FREED_BY not in node.metadata:
        return [Event("freed by", (), "a backward that was not watched")]
    backward, first_later_node = node.metadata[graph.FREED_BY]
    events = [Event("freed by", backward, with_callers=True)]
    while node is not None and node._sequence_nr() < first_later_node:
        node = consumers[node]
    if node is not None and (origin := graph.origin_of(node, consumers)[0]):
        events.append(Event("carried into", origin.stack, f"where `{origin.operation}` takes in the old graph"))
    return events


def save_event(node: Node, consumers: dict[Node, Node], name: str | None) -> Event:
    origin, exact = graph.origin_of(node, consumers)
    operation = origin.operation if origin and exact else graph.node_operation(node)
    detail = f"by `{operation}`"
    # Slots are named after the node's own operation, which may be only a part of the user's call.
    if name and operation.strip("_").replace("_", "").lower() == graph.node_operation(node).lower():
        detail += {"result": ", as its result", "self": ", as its input", "tensors": ""}.get(name, f", as its `{name}`")
    return Event("saved before" if origin and not exact else "saved at", origin.stack if origin else (), detail)


def write_event(site: Site) -> Event:
    if not site.operation:
        return Event("written before", site.stack, f"where it is next used, {_UNSEEN}", with_callers=True)
    detail = f"by `{site.operation}`"
    if site.attached:
        detail += f", the layer `{site.attached[0]}` that was added at {location(site.attached[1])}"
    return Event("written at", site.stack, detail, with_callers=True)


def _writes_to(tensor: Tensor, log: WriteLog, expected: int, version: int) -> list[Write]:
    # A view's base may have been given another storage since.
    histories = [history for history in (log.history(tensor), log.history(base_of(tensor))) if history]
    return _writes_between(histories, expected, version, log.counter(tensor))


def _writes_between(histories: list[History], expected: int, version: int, counter: int = 0) -> list[Write]:
    """In order, from the first after the save; none if that one is not known."""
    writes = []
    for step in range(expected, min(version, expected + 100)):
        found = [write for history in histories for write in history.leaving(step)]
        if not found:
            break
        # One storage can have several counters, as `.data` makes.
        writes.append(min(found, key=lambda write: (write.counter != counter, write.counter == DATA_ALIAS)))
    return writes


def _writes_by_version(origin: Origin | None, log: WriteLog, expected: int, version: int) -> list[list[Write]]:
    """Where the node does not show its tensor: the writes to each storage that the message's versions fit."""
    since = origin.time if origin else 0
    fitting = [history for history in log.histories() if history.version == version and history.time > since]
    operands = [history for history in fitting if origin and (history, expected) in origin.operands]
    choices: dict[Stack, list[Write]] = {}
    for history in operands or sorted(fitting, key=lambda history: history.time):
        if writes := _writes_between([history], expected, version):
            choices.setdefault(writes[0].site.stack, writes)
    return list(choices.values())
