"""Hydra: `@hydra.main`, `compose`, the `ConfigStore` and `instantiate`."""

from __future__ import annotations

import os
from pathlib import Path

from gradguard.interpreter.choices import Choice
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence, items_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Const, Native, Value, constant, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.grammar import Parameter
from gradguard.libraries.configuration.composition import Composer, store
from gradguard.libraries.configuration.nodes import Node, as_dictionary, table_of
from gradguard.libraries.configuration.omegaconf import DICT_CONFIG, configuration
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.constants import for_each_choice, text_of
from gradguard.libraries.python.contexts import Transparent
from gradguard.libraries.python.evaluation import located
from gradguard.libraries.python.folders import absolute, names_in
from gradguard.libraries.python.paths import OS, OS_PATH
from gradguard.libraries.python.standard import Partial
from gradguard.libraries.shelves import Shelf, foreign
from gradguard.limits import LIMITS

HYDRA = Shelf("hydra")
HYDRA.add(HYDRA, "experimental")
_UTILS = HYDRA.child("utils")
_UTILS.members.update(get_original_cwd=OS.members["getcwd"], to_absolute_path=OS_PATH.members["abspath"])
_OLD_TARGETS = ("class", "cls", "target")
_NAME = Parameter("config_name", ("--config-name", "-cn"))
_PATH = Parameter("config_path", ("--config-path", "-cp"))
_OTHER_FLAGS = [
    Parameter("multirun", ("--multirun", "-m", "--run", "-r", "--resolve", "--help", "-h"), 0),
    Parameter("show", ("--config-dir", "-cd", "--cfg", "-c", "--package", "-p")),
    Parameter("overrides", count="*"),
]


class _Main(Value):
    type_name = "function"

    def __init__(self, function: Value, home: Path, path: str | None, name: str | None) -> None:
        self.function, self.home, self.path, self.name = function, home, path, name

    def attribute(self, m: Machine, name: str) -> Value:
        return self.function if name == "__wrapped__" else self.function.attribute(m, name)

    def call(self, m: Machine, args: Args) -> Value:
        if args.positional:
            return self.function.call(m, args)
        found = grammar.match(m, [_NAME, _PATH, *_OTHER_FLAGS], grammar.command_line(m))
        grammar.refuse_unknown(m, found.unknown)
        given = {use.parameter.name: use.words for use in found.uses}
        path, name = given.get(_PATH.name, [self.path])[-1], given.get(_NAME.name, [self.name])[-1]
        folder = Path(os.path.normpath(self.home / (path or "")))
        is_before_1_0 = name is None and str(path).endswith(".yaml")
        if is_before_1_0:
            folder, name = folder.parent, folder.name
        for other in names_in(m, folder) or () if path else ():
            if other.endswith(".yaml") and other not in (name, f"{name}.yaml"):
                spelling = Spelling(_NAME.name, (_NAME.label,))
                invocation_of(m).offer(spelling.selecting(other.removesuffix(".yaml"), folder / other))
        composed = Composer(m, folder, is_launched=True, has_packages=not is_before_1_0).compose(
            name, given.get("overrides", [])
        )
        return self.function.call(m, Args([composed]))


@HYDRA.function("main")
def _main(m: Machine, args: Args) -> Value:
    path, name = args.at(0, "config_path"), args.at(1, "config_name")
    home = m.frame.module.outline.source.path.parent

    def decorate(m: Machine, inner: Args) -> Value:
        function = inner.at(0)
        if isinstance(path, Const) and isinstance(name, Const):
            return _Main(function, home, text_of(path), text_of(name))
        m.gap("lost", "the name of Hydra's configuration is not known")
        return Native(lambda m, args: function.call(m, Args([foreign()])), {"__wrapped__": function})

    return Native(decorate)


def _search_path(m: Machine) -> list[Path]:
    return invocation_of(m).kept("hydra.initialize", list)


@HYDRA.function("initialize", "initialize_config_dir")
def _initialise(m: Machine, args: Args) -> Value:
    path = text_of(args.get(0, "config_path") or args.get(None, "config_dir")) or ""
    _search_path(m).append(absolute(m, m.frame.module.outline.source.path.parent / path))
    return Transparent()


@HYDRA.function("compose")
def _compose(m: Machine, args: Args) -> Value:
    name, words = text_of(args.get(0, "config_name")), grammar.words_of(args.at(1, "overrides"))
    return Composer(m, _search_path(m)[-1], False).compose(name, words) if name and _search_path(m) else foreign()


def _store(m: Machine, args: Args) -> Value:
    name, group = text_of(args.get(0, "name")), text_of(args.get(2, "group"))
    store(m, f"{group}/{name}" if group else str(name), args.at(1, "node"), text_of(args.get(3, "package")))
    return NONE


_STORE = Class("ConfigStore", members={"store": Native(_store)})
_STORE.members["instance"] = Native(lambda m, args: _STORE)
HYDRA.child("core").child("config_store").add(_STORE, "ConfigStore")


@_UTILS.function("get_class", "get_method", "get_object", "get_static_method")
@for_each_choice
def _locate(m: Machine, args: Args) -> Value:
    target = args.at(0, "path")
    if isinstance(target, (Class, Function)):
        return target
    name = text_of(target)
    return located(m, name) if name else m.unknown("a `_target_` that is not known")


@_UTILS.function("instantiate", "call")
@for_each_choice
def _instantiate(m: Machine, args: Args) -> Value:
    config, named = args.at(0, "config"), {key: value for key, value in args.keywords.items() if key != "config"}
    if is_none(config):
        return NONE
    config = config.copied(m) if isinstance(config, Node) else configuration(m, config)
    if isinstance(config, Unknown):
        return m.unknown("an object whose configuration is not known").call(m, args.after(1))
    if isinstance(config, Node):
        # What is passed in keeps its identity, unless it adds to a dictionary.
        config.merge(m, Mapping(m, {k: v for k, v in named.items() if isinstance(v, (Mapping, Node, Const))}))
        named = {key: value for key, value in named.items() if not isinstance(value, (Mapping, Node, Const))}
    passed = Args(args.positional[1:], named)
    passed.spread = args.spread
    return _built(m, config, passed, converts=False, depth=0)


def _built(m: Machine, config: Value, passed: Args, converts: bool, depth: int) -> Value:
    def inner(value: Value) -> Value:
        return _built(m, value.now(m), Args([]), converts, depth + 1)

    if isinstance(config, Choice):
        return config.each(m, inner, skip_none=False)
    if isinstance(config, Sequence) and config.runs is None and depth < LIMITS.data_depth:
        return Sequence(m, [inner(item) for item in config.items], config.type_name)
    if not isinstance(config, Node) or depth >= LIMITS.data_depth:
        return config
    held = {key.key(): value for key, value, _ in table_of(m, config).entries(m)}
    if not depth and "_target_" not in held and (named := [key for key in _OLD_TARGETS if key in held]):
        # Before Hydra 1.0 the arguments stood apart, and were not built in their turn.
        listed = table_of(m, held["params"]).entries(m) if "params" in held else []
        held = {key.key(): value for key, value, _ in listed} | {"_target_": held[named[0]], "_recursive_": NO}
    converts = constant(held.pop("_convert_", None), "all" if converts else "none") != "none"
    recurses, is_partial = constant(held.pop("_recursive_", None), True), constant(held.pop("_partial_", None))
    target, positional = held.pop("_target_", None) or passed.keywords.pop("_target_", None), held.pop("_args_", None)
    values = {
        key: inner(value) if recurses else as_dictionary(m, value) if converts else value
        for key, value in held.items()
        if key not in passed.keywords
    }
    if target is None and config.table.rest is None:
        made = Node(m, DICT_CONFIG, config.parent, config.name)
        made.table.slots = {key: (Const(key), value) for key, value in (values | passed.keywords).items()}
        return made.table if converts else made
    given = passed.positional or (items_of(m, inner(positional)) if positional else [])
    args = Args(given, {str(key): value for key, value in values.items()} | passed.keywords)
    args.spread = passed.spread or config.table.rest
    callee = _locate(m, Args([target or foreign()]))
    return Partial(args.behind(callee)) if is_partial else callee.call(m, args)
