"""argparse."""

from __future__ import annotations

import argparse
import re
from dataclasses import replace
from pathlib import Path

from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Range, Sequence, items_of, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, YES, Args, Const, Native, Value, constant, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.grammar import Convert, Match, Parameter, Use
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.files import offer_files, open_file, read_file
from gradguard.libraries.python.records import NAMESPACE
from gradguard.libraries.python.reflection import leave
from gradguard.libraries.shelves import Shelf, do_nothing, first_argument, method

ARGPARSE = Shelf("argparse")
ARGPARSE.add(NAMESPACE, "Namespace")
for _name in ("SUPPRESS", "REMAINDER", "OPTIONAL", "ZERO_OR_MORE", "ONE_OR_MORE"):
    ARGPARSE.add(Const(getattr(argparse, _name)), _name)
ARGPARSE.function("FileType")(lambda m, made: Native(lambda m, args: open_file(m, made.behind(args.at(0)))))
PARSER = ARGPARSE.add(Class("ArgumentParser"), "ArgumentParser", "ArgParser")
ACTION = ARGPARSE.add(Class("Action", members={"__init__": NAMESPACE.members["__init__"]}), "Action")
_EITHER_WAY = ARGPARSE.add(Class("BooleanOptionalAction"), "BooleanOptionalAction")
_SETTING = re.compile(r"^[ \t]*(\w[\w.-]*)[ \t]*[:=]?[ \t]*([^\n#;]*?)[ \t]*(?:[#;].*)?$", re.MULTILINE)
_SUBPARSERS = Class("_SubParsersAction")


class Declarations(Value):
    """What a parser has been told."""

    def __init__(self) -> None:
        self.parameters: list[Parameter] = []
        self.defaults: dict[str, Value] = {}
        self.actions: dict[Parameter, Value] = {}  # of the script's own classes
        self.commands: dict[str, Value] = {}
        self.files: list[str] = []  # the options that name a file of more options, in ConfigArgParse
        self.born = TRUE
        self.abbreviates = True
        self.is_whole = True  # no argument was declared under a name that is not known


def declarations(parser: Value) -> Declarations:
    found = parser.attributes.setdefault("<declared>", Declarations()) if isinstance(parser, Instance) else None
    return found if isinstance(found, Declarations) else Declarations()


method(PARSER, "print_help", "print_usage", "register")(do_nothing)
method(PARSER, "error", "exit")(leave)
method(PARSER, "add_argument_group", "add_mutually_exclusive_group")(first_argument)


@method(PARSER, "__init__")
def _initialise(m: Machine, args: Args) -> Value:
    own = declarations(args.at(0))
    own.born, own.abbreviates = m.path, bool(constant(args.get(None, "allow_abbrev"), True))
    for parent in items_of(m, parents) if (parents := args.get(None, "parents")) else ():
        inherited = declarations(parent)
        own.is_whole &= inherited.is_whole and isinstance(parent, Instance)
        own.parameters += inherited.parameters
        own.defaults |= inherited.defaults
        own.actions |= inherited.actions
        own.commands |= inherited.commands
    return NONE


def converter(kind: Value | None) -> Convert | None:
    if kind is None or is_none(kind):
        return None
    return lambda m, word: kind.call(m, Args([word]))


def listed_choices(m: Machine, choices: Value | None) -> list[Value]:
    if choices is None or is_none(choices) or isinstance(choices, (Unknown, Range)):
        return []
    items = items_of(m, choices)
    # A registry may hold more than was seen, so nothing is refused by it.
    return items if isinstance(choices, Sequence) and choices.exact else [*items, m.plain()]


@method(PARSER, "add_argument", "add")
def _add_argument(m: Machine, args: Args) -> Value:
    own, named = declarations(args.at(0)), args.keywords
    names = [text for value in args.positional[1:] if (text := text_of(value))]
    flags = tuple(name for name in names if name.startswith("-"))
    first = next((flag for flag in flags if flag.startswith("--")), names[0] if names else "")
    name = text_of(named.get("dest")) or (first.lstrip("-").replace("-", "_") if flags else first)
    own.is_whole &= bool(name) and args.spread is None and len(names) == len(args.positional) - 1
    if not name:
        return m.plain()
    count = constant(named.get("nargs"))
    parameter = Parameter(name, flags, count if isinstance(count, (int, str)) else None)
    parameter.required = bool(constant(named.get("required"))) if flags else count not in ("?", "*", "...")
    parameter.choices, parameter.convert = listed_choices(m, named.get("choices")), converter(named.get("type"))
    takes_any = not flags and count in ("*", "...")
    parameter.default = Sequence(m, []) if takes_any else args.spread.item(m, Const("default")) if args.spread else NONE
    if count == "?":
        parameter.switches = dict.fromkeys(flags, named.get("const", NONE))
    _apply_action(parameter, named.get("action", NONE), named.get("const", NONE))
    if "default" in named or name in own.defaults:
        parameter.default = named.get("default") or own.defaults[name]
    if isinstance(action := named.get("action"), Class) and ACTION in action.mro:
        settings = {key: value for key, value in named.items() if key != "action"}
        settings.update(option_strings=to_value(m, list(flags)), dest=Const(name))
        own.actions[parameter] = action.call(m, Args([], settings))
    if constant(named.get("is_config_file")):
        own.files.append(name)
    if constant(action) not in ("help", "version"):
        own.parameters.append(parameter)
    return Instance(m, ACTION, {"dest": Const(name), "default": parameter.default})


def _apply_action(parameter: Parameter, action: Value, const: Value) -> None:
    kind = constant(action)
    switched = {"store_true": YES, "store_false": NO, "store_const": const, "append_const": const, "count": Const(1)}
    parameter.repeats = kind in ("append", "append_const")
    if kind in switched:
        parameter.count, parameter.switches = 0, dict.fromkeys(parameter.flags, switched[kind])
        parameter.default = {"store_true": NO, "store_false": YES}.get(kind, NONE)
    elif action is _EITHER_WAY:
        negations = [f"--no-{flag[2:]}" for flag in parameter.flags if flag.startswith("--")]
        parameter.switches = dict.fromkeys(parameter.flags, YES) | dict.fromkeys(negations, NO)
        parameter.count, parameter.flags = 0, tuple(parameter.switches)


@method(PARSER, "set_defaults")
def _set_defaults(m: Machine, args: Args) -> Value:
    own = declarations(args.at(0))
    for name, value in args.keywords.items():
        own.defaults[name] = value = m.stored(value, _default(own, name), own.born)
        for parameter in own.parameters:
            if parameter.name == name:
                parameter.default = value
    if args.spread:
        m.gap("lost", "a parser is given defaults that are not known")
    return NONE


def _default(own: Declarations, name: object) -> Value | None:
    return next((p.default for p in own.parameters if p.name == name), own.defaults.get(str(name)))


method(PARSER, "get_default")(lambda m, args: _default(declarations(args.at(0)), constant(args.get(1))) or NONE)


@method(PARSER, "add_subparsers")
def _add_subparsers(m: Machine, args: Args) -> Value:
    command = Parameter(text_of(args.get(None, "dest")) or "command", is_command=True)
    command.required = bool(constant(args.get(None, "required")))
    declarations(args.at(0)).parameters.append(command)
    return Instance(m, _SUBPARSERS, {"<parser>": args.at(0)})


@method(_SUBPARSERS, "add_parser")
def _add_parser(m: Machine, args: Args) -> Value:
    own, made = declarations(args.at(0).attribute(m, "<parser>")), PARSER.call(m, Args([], args.keywords))
    aliases = args.get(None, "aliases")
    for name in [args.at(1, "name"), *(items_of(m, aliases) if aliases else ())]:
        own.commands[text_of(name) or "<unknown>"] = made
    return made


def parse(m: Machine, parser: Value, words: list[str], namespace: Value) -> list[str]:
    """Fills the namespace, and gives the words that are left over."""
    own = declarations(parser)
    # Each parse has defaults of its own: the script may change a list, and a string goes through `type`.
    parameters = {parameter: _with_default(m, parameter, own) for parameter in own.parameters}
    found = grammar.match(m, list(parameters.values()), words, own.abbreviates)
    if own.files:
        found = Match(_uses_in_files(m, own, list(parameters.values()), found) + found.uses, found.unknown)
    chosen = next((use for use in found.uses if use.parameter.is_command), None)
    inner = Instance(m, NAMESPACE)
    if chosen and chosen.words[0] in own.commands:
        # An alternative is appended to the line, so this parser's flags are accepted after the command too.
        left = parse(m, own.commands[chosen.words[0]], chosen.words[1:], inner)
        late = grammar.match(m, [parameter for parameter in parameters.values() if parameter.flags], left)
        found = Match(found.uses + late.uses, found.unknown + late.unknown)
    actions = {parameters[parameter]: action for parameter, action in own.actions.items()}
    values = own.defaults | grammar.read(m, list(parameters.values()), found)
    given = {use.parameter.name for use in found.uses if use.parameter not in actions}
    values.update({p.name: p.default for p in actions if p.name not in given and not p.required})
    if chosen:
        values[chosen.parameter.name] = grammar.value_of(m, chosen._replace(words=chosen.words[:1]))
    present = namespace.attributes if isinstance(namespace, Instance) else {}
    for name, value in values.items():
        if (name in given or name not in present) and constant(value) != argparse.SUPPRESS:
            namespace.set_attribute(m, name, value)
    for name, value in inner.attributes.items():
        namespace.set_attribute(m, name, value)
    for use in found.uses:
        if use.parameter in actions:
            actions[use.parameter].call(m, Args([parser, namespace, grammar.value_of(m, use), Const(use.flag)]))
    return found.unknown if own.is_whole else []


def _uses_in_files(m: Machine, own: Declarations, parameters: list[Parameter], found: Match) -> list[Use]:
    """Lines of `key = value`, or `key: value`, which the command line overrides."""
    naming = [parameter for parameter in parameters if parameter.name in own.files]
    uses: list[Use] = []
    for name, path in grammar.read(
        m, naming, Match([use for use in found.uses if use.parameter in naming], [])
    ).items():
        if is_none(path):
            offer_files(m, invocation_of(m).spellings[name], "", "", (".txt", ".ini", ".conf", ".yaml", ".yml"))
        file = None if is_none(path) else read_file(m, path, (Path(text_of(path) or "x.txt").suffix,))
        for key, value in _SETTING.findall(file.text if file else ""):
            words = [word.strip("'\"") for word in re.split(r"\s*,\s*", value[1:-1])] if value[:1] == "[" else [value]
            for parameter in (parameter for parameter in parameters if f"--{key}" in parameter.flags):
                if parameter.count != 0:
                    uses.append(Use(parameter, f"--{key}", words))
                elif value.lower() in ("", "true", "yes", "on", "1"):
                    uses.append(Use(parameter, f"--{key}", []))
    return uses


def _with_default(m: Machine, parameter: Parameter, own: Declarations) -> Parameter:
    default = parameter.default.now(m)
    if parameter.is_command:
        return replace(parameter, choices=[Const(name) for name in own.commands])
    if isinstance(default, Const) and isinstance(default.value, str) and default.value != argparse.SUPPRESS:
        default = grammar.converted(m, parameter, default)
    return replace(parameter, default=default.copy(m) if isinstance(default, Sequence) else default)


def _parse_known(m: Machine, args: Args) -> tuple[Value, list[str]]:
    given, namespace = args.at(1, "args"), args.at(2, "namespace")
    if is_none(namespace):
        namespace = Instance(m, NAMESPACE)
        namespace.open = True  # code that was not followed may have declared more
    words = grammar.command_line(m) if is_none(given) else grammar.words_of(given)
    return namespace, parse(m, args.at(0), words, namespace)


@method(PARSER, "parse_known_args", "parse_known_intermixed_args")
def _parse_known_arguments(m: Machine, args: Args) -> Value:
    namespace, left = _parse_known(m, args)
    return tuple_of(m, namespace, to_value(m, left))


@method(PARSER, "parse_args", "parse_intermixed_args")
def _parse_arguments(m: Machine, args: Args) -> Value:
    namespace, left = _parse_known(m, args)
    grammar.refuse_unknown(m, left)
    return namespace
