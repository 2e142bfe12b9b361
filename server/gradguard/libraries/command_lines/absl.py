"""absl's flags, and ml_collections, whose configuration file is one of them."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.conditions import Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NONE, Args, Const, Lazy, Native, Option, Value, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.argparse_model import converter, listed_choices
from gradguard.libraries.command_lines.grammar import Convert, Parameter
from gradguard.libraries.command_lines.signatures import switched, to_literal, to_truth
from gradguard.libraries.configuration.nodes import Node, node_class, node_method
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.contexts import Transparent
from gradguard.libraries.python.evaluation import python_file, run_file
from gradguard.libraries.python.iteration import BUILTINS
from gradguard.libraries.python.process import argv
from gradguard.libraries.shelves import Shelf, do_nothing, first_argument, foreign

ABSL, ML_COLLECTIONS = Shelf("absl"), Shelf("ml_collections")
_FLAGS = ABSL.child("flags", lambda m, name: _flags(m) if name == "FLAGS" else None)


class _FlagValues(Value):
    """Any module may define flags, so each is parsed when it is first read."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self.values: dict[str, Value] = {}

    def define(self, m: Machine, parameter: Parameter, finish: Convert | None = None) -> Value:
        def parse() -> Value:
            found = grammar.match(m, [parameter], grammar.command_line(m))
            value = grammar.read(m, [parameter], found)[parameter.name]
            return finish(m, value) if finish else value

        self.parameters[parameter.name], self.values[parameter.name] = parameter, Lazy(parse)
        return Native(do_nothing, {"value": self.values[parameter.name], "name": Const(parameter.name)})

    def attribute(self, m: Machine, name: str) -> Value:
        return self.values.setdefault(name, foreign(name)).now(m)

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        self.values[name] = m.stored(value, self.values.get(name), 1)

    def contains(self, m: Machine, item: Value) -> Cond:
        return int(item.key() in self.parameters) or m.undecided()

    def call(self, m: Machine, args: Args) -> Value:
        words = Parameter("argv", count="*")
        found = grammar.match(m, [*self.parameters.values(), words], grammar.command_line(m))
        left = [Const(word) for use in found.uses if use.parameter is words for word in use.words]
        return Sequence(m, [argv(m).items[0], *left])


def _flags(m: Machine) -> _FlagValues:
    return invocation_of(m).kept("absl", _FlagValues)


def _declared(args: Args) -> Parameter:
    name = text_of(args.get(0, "name")) or ""
    return Parameter(name, (f"--{name}", f"-{name}"), default=args.at(1, "default"))


def _definer(convert: Convert | None, *kinds: str) -> None:
    def define(m: Machine, args: Args, kind: str) -> Value:
        parameter = _declared(args)
        parameter.convert, parameter.repeats = convert, kind.startswith("multi")
        parameter.required = bool(args.at(None, "required").truth(m))
        if kind == "enum":
            parameter.choices = listed_choices(m, args.get(2, "enum_values"))
        if text_of(parameter.default) is not None:
            parameter.default = grammar.converted(m, parameter, parameter.default)
        switched(parameter, (f"--{parameter.name}",), (f"--no{parameter.name}",))
        return _flags(m).define(m, parameter)

    def bound(kind: str) -> Callable[[Machine, Args], Value]:
        return lambda m, args: define(m, args, kind)

    for kind in kinds:
        _FLAGS.function(f"DEFINE_{kind}")(bound(kind))


def _split(m: Machine, word: Value) -> Value:
    text = text_of(word)
    return word if text is None else to_value(m, text.split(",") if text else [])


_definer(None, "string", "enum", "multi_string")
_definer(converter(BUILTINS.members["int"]), "integer", "multi_integer")
_definer(converter(BUILTINS.members["float"]), "float", "multi_float")
_definer(to_truth, "bool", "boolean")
_definer(_split, "list")


@_FLAGS.function("mark_flag_as_required", "mark_flags_as_required")
def _require(m: Machine, args: Args) -> Value:
    given = first_argument(m, args)
    for name in given.items if isinstance(given, Sequence) else [given]:
        if (parameter := _flags(m).parameters.get(text_of(name) or "")) and is_none(parameter.default):
            parameter.required = True
    return NONE


ABSL.child("app").function("run")(lambda m, args: args.at(0, "main").call(m, Args([_flags(m).call(m, args)])))

CONFIG_DICT = node_class("ConfigDict", is_dictionary=False, names_options=True)
ML_COLLECTIONS.add(CONFIG_DICT, "ConfigDict", "FrozenConfigDict", "create")
ML_COLLECTIONS.add(ML_COLLECTIONS, "config_dict", "config_flags")
ML_COLLECTIONS.function("FieldReference")(first_argument)
ML_COLLECTIONS.function("placeholder")(do_nothing)
node_method(CONFIG_DICT, "lock", "unlock")(lambda m, node, args: node)
node_method(CONFIG_DICT, "unlocked", "ignore_type")(lambda m, node, args: Transparent())
node_method(CONFIG_DICT, "get_ref", "get_oneway_ref")(lambda m, node, args: node.item(m, args.at(0)))
node_method(CONFIG_DICT, "update")(lambda m, node, args: node.merge(m, CONFIG_DICT.call(m, args)))
node_method(CONFIG_DICT, "is_locked")(lambda m, node, args: boolean(m, m.undecided()))


@ML_COLLECTIONS.function("DEFINE_config_file")
def _define_file(m: Machine, args: Args) -> Value:
    parameter = _declared(args)
    parameter.required = is_none(parameter.default)

    def load(m: Machine, name: Value) -> Value:
        path, colon, argument = (text_of(name) or "").partition(".py:")
        module = python_file(m, Const(path + ".py") if colon else name)
        if module is None:
            return foreign()
        run_file(m, module)
        config = module.attribute(m, "get_config").call(m, Args([Const(argument)] if colon else []))
        return _overridden(m, config, parameter.name)

    return _flags(m).define(m, parameter, load)


@ML_COLLECTIONS.function("DEFINE_config_dict")
def _define_dictionary(m: Machine, args: Args) -> Value:
    parameter = _declared(args)
    return _flags(m).define(m, parameter, lambda m, _: _overridden(m, args.at(1, "config"), parameter.name))


def _overridden(m: Machine, config: Value, flag: str) -> Value:
    """`--config.model.width=3` sets one key."""
    if not isinstance(config, Node):
        return config
    invocation, words = invocation_of(m), grammar.command_line(m)
    for node, key, old in list(config.leaves()):
        name = node.path_to(key.key())
        convert = {"bool": to_truth, "str": None}.get(old.type_name, to_literal)
        parameter = Parameter(name, (f"--{flag}.{name}",), convert=convert)
        switched(parameter, parameter.flags, (f"--no{flag}.{name}",))
        uses = grammar.match(m, [parameter], words).uses
        value = grammar.value_of(m, uses[-1]) if uses else old
        node.table.slots[key.key()] = key, Option(value.value, name) if isinstance(value, Const) else value
        spelling = invocation.spellings[name] = Spelling(name, (), f"--{flag}.{name}=")
        if isinstance(value, Const) and isinstance(value.value, bool):
            invocation.offer(spelling.selecting(not value.value))
    return config
