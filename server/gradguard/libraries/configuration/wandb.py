"""Weights & Biases only logs, except that scripts read their settings back from `wandb.config`."""

from __future__ import annotations

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.values import NONE, Args, Value
from gradguard.libraries.configuration.nodes import Node, node_class, node_method
from gradguard.libraries.configuration.omegaconf import fields_of
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import text_of
from gradguard.libraries.shelves import Shelf, foreign

_CONFIG = node_class("Config", is_dictionary=False)
node_method(_CONFIG, "as_dict")(lambda m, node, args: node.table.copy(m))


@node_method(_CONFIG, "update", "setdefaults")
def _update(m: Machine, node: Node, args: Args) -> None:
    given = fields_of(m, args.at(0))
    if text_of(given) is None:
        node.filled(m, given.attribute(m, "__dict__") if isinstance(given, Instance) and not given.payload else given)


def _config(m: Machine) -> Node:
    def make() -> Node:
        node = m.isolated(lambda: Node(m, _CONFIG))
        node.table.rest = foreign()  # a sweep adds its own
        return node

    return invocation_of(m).kept("wandb.config", make)


WANDB = Shelf("wandb", lambda m, name: _config(m) if name == "config" else None)


@WANDB.function("init")
def _start(m: Machine, args: Args) -> Value:
    _update(m, _config(m), Args([args.at(None, "config", NONE)]))
    run = foreign()
    run.notes["config"] = _config(m)
    return run
