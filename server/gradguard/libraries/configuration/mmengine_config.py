"""mmengine's `Config`, and mmcv's before it: Python, YAML or JSON files that inherit through `_base_`."""

from __future__ import annotations

import ast
from pathlib import Path

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.modules import Module
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence, items_of
from gradguard.interpreter.values import NONE, Args, Const, Native, Value, constant
from gradguard.libraries.command_lines.argparse_model import ACTION
from gradguard.libraries.configuration.formats import UNREAD, YAML, format_for, load_path
from gradguard.libraries.configuration.nodes import Node, class_function, node_class, node_method, table_of
from gradguard.libraries.configuration.omegaconf import scalar
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.contexts import Transparent
from gradguard.libraries.python.evaluation import import_and_register, python_file, run_file
from gradguard.libraries.shelves import Shelf, foreign, method
from gradguard.limits import LIMITS

_BASE, _DELETE = "_base_", "_delete_"
CONFIG_DICT = node_class("ConfigDict", names_options=True)
CONFIG = Class("Config", [CONFIG_DICT], {"filename": foreign(), "text": foreign(), "pretty_text": foreign()})
MMENGINE_CONFIG = Shelf("mmengine.config")
MMENGINE_CONFIG.members.update(Config=CONFIG, ConfigDict=CONFIG_DICT, read_base=Native(lambda m, args: Transparent()))
node_method(CONFIG, "dump")(lambda m, node, args: foreign())


@class_function(CONFIG, "fromfile")
@for_each_choice
def _from_file(m: Machine, args: Args) -> Value:
    loaded = _load(m, args.at(0, "filename"), [])
    if loaded is None:
        return foreign()
    config = Node(m, CONFIG_DICT).filled(m, loaded)
    config.cls = CONFIG
    imports = config.select(m, "custom_imports.imports")
    for name in map(text_of, [imports] if isinstance(imports, Const) else items_of(m, imports) if imports else ()):
        import_and_register(m, name or "")
    return config


def _load(m: Machine, name: Value, loading: list[str]) -> Node | None:
    written = text_of(name) or ""
    if loading.count(written) or len(loading) > LIMITS.data_depth:
        m.gap("lost", f"`{Path(written).name}` is its own `_base_`")
        return None
    module = python_file(m, name) if not written or written.endswith(".py") else None
    data = load_path(m, name, format_for(name, YAML)) if written and not written.endswith(".py") else UNREAD
    if module is None and not isinstance(data, dict):
        return None
    bases = _bases_of(module) if module else data.get(_BASE, [])
    merged = Node(m, CONFIG_DICT)
    for base in bases if isinstance(bases, (list, tuple)) else [bases]:
        inherited = _load(m, Const(Path(written).parent / str(base)), [*loading, written])
        merged.filled(m, inherited or foreign())
    if module:
        module.frame.names[_BASE] = merged
    own = run_file(m, module, skip=_base_statements(module)) if module else table_of(m, to_value(m, data))
    own.slots.pop(_BASE, None)
    _merge(m, merged, own)
    return merged


def _base_statements(module: Module) -> list[ast.stmt]:
    return [
        statement
        for statement in module.outline.tree.body
        if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", None) == _BASE
    ]


def _bases_of(module: Module) -> object:
    try:
        return next((ast.literal_eval(getattr(s, "value", s)) for s in _base_statements(module)), [])
    except (ValueError, TypeError):
        return []


def _merge(m: Machine, node: Node, other: Value) -> None:
    for key, value, _ in table_of(m, other).entries(m):
        old, value = node.raw(key.key()), _unwrapped(value)
        if not isinstance(value, (Mapping, Node)):
            if key.key() != _DELETE:
                node.set_item(m, key, value)
            continue
        if not isinstance(old, Node) or constant(table_of(m, value).get(m, Const(_DELETE), NONE)):
            old = Node(m, CONFIG_DICT, node, str(key.key()))
            node.table.set_item(m, key, old)
        if old is not value:
            _merge(m, old, value)


def _unwrapped(value: Value) -> Value:
    """`{{_base_.x}}` is a template to mmengine, and a set in a set to Python."""
    inner = value
    for _ in range(2):
        if not (isinstance(inner, Sequence) and inner.type_name == "set" and len(inner.items) == 1):
            return value
        inner = inner.items[0]
    return inner


@node_method(CONFIG, "merge_from_dict")
def _merge_options(m: Machine, node: Node, args: Args) -> None:
    for key, value, _ in table_of(m, args.at(0, "options")).entries(m):
        node.put(m, str(key.key()), value, merges=True)


def _store_pairs(m: Machine, args: Args) -> Value:
    pairs = (text.partition("=") for word in items_of(m, args.at(3)) if (text := text_of(word)))
    options = {key: NONE if word == "None" else scalar(m, word) for key, _, word in pairs}
    args.at(2).set_attribute(m, str(constant(args.at(0).attribute(m, "dest"))), Mapping(m, options))
    return NONE


method(MMENGINE_CONFIG.add(Class("DictAction", [ACTION]), "DictAction"), "__call__")(_store_pairs)
