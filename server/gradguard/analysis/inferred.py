"""Arguments whose types were inferred: which of them a run's writes hang on, and what stands for them."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gradguard.analysis.arguments import build
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Location, import_module, module_at
from gradguard.interpreter.objects import Class
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorsInput
from gradguard.limits import LIMITS
from gradguard.project.evidence import Type
from gradguard.stories.lines import Line, line_of


class Typed(NamedTuple):
    """A parameter of an entry point's constructor, or of what it calls."""

    name: str
    of_constructor: bool
    type: Type


def values_for(m: Machine, types: Iterable[Typed], of_constructor: bool) -> dict[str, Value]:
    return {typed.name: _value(m, typed) for typed in types if typed.of_constructor == of_constructor}


def _value(m: Machine, typed: Typed) -> Value:
    kind, name, path = typed.type
    m.gap("assumed", f"`{typed.name}` is inferred to be `{name}`")
    if kind == "plain":
        return m.plain()
    if kind == "collection":
        items = TensorsInput("an argument that no caller shows", m.here())
        items.label = typed.name
        return items
    if path is None:
        module = import_module(m, "torch.nn", 0, m.home)
    else:
        module = module_at(m, Location(path, path.parent if path.name == "__init__.py" else None))
    found = module.attribute(m, name)
    return build(m, found, LIMITS.argument_depth) if kind == "instance" and isinstance(found, Class) else found


def arguments_behind_writes(m: Machine) -> dict[Line, frozenset[str]]:
    """For each write to what went into a call of an unknown argument, or came out of one, those arguments."""
    run, found = run_of(m), defaultdict[Line | None, set[str]](set)
    if not run.argument_calls or not tape_of(m).grad_enabled:
        return {}
    # A store into something unknown mostly fills a list or a dictionary.
    sites = [(site, it.site) for site, it in run.lost_writes if it.sources or isinstance(site.node, ast.AugAssign)]
    for write in tape_of(m).writes:
        origin = write.tensor.origin()
        if write.grad_enabled and (lost := getattr(origin, "lost", None)):
            sites.append((write.action.site, lost.site))
        if write.grad_enabled and origin.base.needs:
            sites += [(write.action.site, it.gap.site) for it in origin.memory.exposures if it.time <= write.time]
    for written, called in sites:
        if called and called.node in run.argument_calls:
            found[line_of(written)].add(run.argument_calls[called.node])
    return {line: frozenset(names) for line, names in found.items() if line}
