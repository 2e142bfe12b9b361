"""yacs, and fvcore's `CfgNode`, whose files may name a `_BASE_`."""

from __future__ import annotations

import ast
from pathlib import Path

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import items_of
from gradguard.interpreter.values import Args, Const, Value
from gradguard.libraries.configuration.formats import UNREAD, YAML, load, load_path
from gradguard.libraries.configuration.nodes import Node, class_function, node_class, node_method
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.process import is_placeholder
from gradguard.libraries.shelves import Shelf, foreign
from gradguard.limits import LIMITS

CFG_NODE = node_class("CfgNode", names_options=True)
YACS = Shelf("yacs")
YACS.child("config").add(CFG_NODE, "CfgNode")
node_method(CFG_NODE, "clone")(lambda m, node, args: node.copied(m))
node_method(CFG_NODE, "merge_from_other_cfg")(lambda m, node, args: node.merge(m, args.at(0)))
node_method(CFG_NODE, "freeze", "defrost", "set_new_allowed", "dump", "is_frozen")(lambda m, node, args: foreign())
node_method(CFG_NODE, "register_deprecated_key", "register_renamed_key")(lambda m, node, args: None)


def decoded(data: object) -> object:
    """A string that spells a Python literal is that literal."""
    if isinstance(data, dict):
        return {key: decoded(value) for key, value in data.items()}
    try:
        return ast.literal_eval(data) if isinstance(data, str) and len(data) <= LIMITS.text else data
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return data


@node_method(CFG_NODE, "__init__")
def _initialise(m: Machine, node: Node, args: Args) -> None:
    node.filled(m, args.at(0, "init_dict"))


@class_function(CFG_NODE, "load_cfg")
def _load(m: Machine, args: Args) -> Value:
    data = load(m, args.at(0), YAML)
    return foreign() if data is UNREAD else Node(m, CFG_NODE).filled(m, to_value(m, data))


@node_method(CFG_NODE, "merge_from_file")
def _merge_file(m: Machine, node: Node, args: Args) -> None:
    name, chain = args.at(0, "cfg_filename"), list[object]()
    while isinstance(data := load_path(m, name, YAML), dict) and len(chain) < LIMITS.data_depth:
        chain.append({key: value for key, value in data.items() if key != "_BASE_"})
        if not isinstance(data.get("_BASE_"), str):
            break
        name = Const(Path(text_of(name) or "").parent / data["_BASE_"])
    for layer in reversed(chain):
        node.merge(m, to_value(m, decoded(layer)))


@node_method(CFG_NODE, "merge_from_list")
def _merge_list(m: Machine, node: Node, args: Args) -> None:
    words = items_of(m, args.at(0, "cfg_list"))
    for key, value in zip(map(text_of, words[::2]), words[1::2], strict=False):
        if key is None or is_placeholder(key):
            continue
        if node.select(m, key) is None:
            invocation_of(m).complain(f"`{key}` is not a key of its configuration")
        node.put(m, key, to_value(m, decoded(value.value)) if isinstance(value, Const) else value)
