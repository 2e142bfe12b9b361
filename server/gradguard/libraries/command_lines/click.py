"""click, and typer, which makes the same commands from annotations."""

from __future__ import annotations

import ast

from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import NO, NONE, Args, Const, Native, NativeCode, Value, constant, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.argparse_model import converter, listed_choices
from gradguard.libraries.command_lines.grammar import Match, Parameter
from gradguard.libraries.command_lines.signatures import (
    Slot,
    parameter_for,
    slots_of,
    subscripts,
    switched,
    to_truth,
)
from gradguard.libraries.python.constants import text_of
from gradguard.libraries.python.files import open_file
from gradguard.libraries.python.iteration import BUILTINS
from gradguard.libraries.python.records import NAMESPACE
from gradguard.libraries.python.reflection import leave
from gradguard.libraries.shelves import Shelf, first_argument, foreign

CLICK, TYPER = Shelf("click"), Shelf("typer")
_CONTEXT = Class("Context", [NAMESPACE], {"ensure_object": Native(first_argument), "fail": Native(leave)})


class Command(Value):
    """A function with the parameters that its decorators have declared so far. A group has commands too."""

    type_name = "function"

    def __init__(self, function: Value | None, is_command: bool = False) -> None:
        self.function, self.is_command = function, is_command
        self.parameters: list[Parameter] = []
        self.commands: dict[str, Command] = {}
        self.name = ""
        self.passes: str | None = None  # "context" or "obj", as its first argument
        self.is_annotated = False  # typer's: the function's signature declares the parameters

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("command", "group"):
            return Native(lambda m, args: _make_command(m, args, self))
        if name == "callback" and self.is_annotated:
            return Native(lambda m, args: Native(self._set_callback))
        if name in ("add_command", "add_typer"):
            return Native(lambda m, args: self.add(args.at(0), text_of(args.get(1, "name"))))
        if name in ("callback", "__wrapped__") and self.function:
            return self.function
        return self if name == "main" else self.function.attribute(m, name) if self.function else foreign(name)

    def _set_callback(self, m: Machine, args: Args) -> Value:
        self.function = args.at(0)
        return self.function

    def add(self, command: Value, name: str | None = None) -> Value:
        if isinstance(command, Command):
            self.commands[name or command.name] = command
        return command

    def call(self, m: Machine, args: Args) -> Value:
        if not self.is_command and self.function:
            return self.function.call(m, args)
        given, context = args.at(0, "args"), Instance(m, _CONTEXT, {"obj": args.at(None, "obj")})
        context.open = True
        words = grammar.words_of(given) if isinstance(given, Sequence) else grammar.command_line(m)
        grammar.refuse_unknown(m, self.run(m, words, context))
        return NONE

    def run(self, m: Machine, words: list[str], context: Instance) -> list[str]:
        if self.function is None and len(self.commands) == 1 and self.is_annotated:
            return next(iter(self.commands.values())).run(m, words, context)
        parameters = _annotated(m, self.function) if self.is_annotated and self.function else list(self.parameters)
        choices: list[Value] = [Const(name) for name in self.commands]
        selector = Parameter("<command>", choices=choices, required=True, is_command=True)
        found = grammar.match(m, [*parameters, selector] if choices else parameters, words)
        rest = next((use.words for use in found.uses if use.parameter is selector), [])
        # An alternative is appended to the line, so a group's flags are accepted after the command too.
        late = grammar.match(m, [parameter for parameter in parameters if parameter.flags], rest[1:])
        inner = self.commands.get(rest[0]) if rest else None
        own_flags = {flag for parameter in inner.parameters for flag in parameter.flags} if inner else set()
        uses = found.uses + [use for use in late.uses if use.flag not in own_flags]
        values = grammar.read(m, [*parameters, selector] if choices else parameters, Match(uses, []))
        values.pop(selector.name, None)
        if rest and inner is None:
            grammar.value_of(m, grammar.Use(selector, "", rest[:1]))
        if self.function:
            first = [context if self.passes == "context" else context.attribute(m, "obj")] if self.passes else []
            self.function.call(m, Args(first, values))
        left = inner.run(m, rest[1:], context) if inner else []
        return found.unknown + [word for word in left if word in late.unknown]


def _command_of(value: Value) -> Command:
    return value if isinstance(value, Command) else Command(value)


def _make_command(m: Machine, outer: Args, group: Command | None = None) -> Value:
    def decorate(m: Machine, args: Args) -> Value:
        command = _command_of(args.at(0))
        own_name = str(constant(command.attribute(m, "__name__"), "")).lower().replace("_", "-")
        command.is_command, command.name = True, text_of(outer.get(0, "name")) or own_name
        command.is_annotated = bool(group and group.is_annotated)
        if group:
            group.add(command)
        return args.at(0) if command.is_annotated else command

    return decorate(m, outer) if outer.at(0).type_name == "function" else Native(decorate)


CLICK.function("command", "group")(_make_command)
CLICK.function("Group")(lambda m, args: Command(None, is_command=True))
CLICK.function("Path")(lambda m, args: args.at(None, "path_type"))
CLICK.function("File")(lambda m, made: Native(lambda m, args: open_file(m, made.behind(args.at(0)))))
CLICK.function("IntRange")(lambda m, args: BUILTINS.members["int"])
CLICK.function("FloatRange")(lambda m, args: BUILTINS.members["float"])
CLICK.members.update({name.upper(): BUILTINS.members[name] for name in ("int", "float", "bool")}, STRING=NONE)
CLICK.function("Choice")(lambda m, args: Instance(m, NAMESPACE, {"choices": args.at(0, "choices")}))
CLICK.function("version_option", "help_option")(lambda m, args: Native(first_argument))


def _passing(what: str) -> NativeCode:
    def decorate(m: Machine, args: Args) -> Value:
        command = _command_of(args.at(0))
        command.passes = what
        return command

    return decorate


CLICK.members.update(pass_context=Native(_passing("context")), pass_obj=Native(_passing("obj")))


@CLICK.function("option", "argument")
def _declare(m: Machine, args: Args) -> Value:
    def decorate(m: Machine, inner: Args) -> Value:
        command = _command_of(inner.at(0))
        command.parameters.insert(0, _parameter(m, args))
        return command

    return Native(decorate)


def _parameter(m: Machine, args: Args) -> Parameter:
    named, names = args.keywords, [text for value in args.positional if (text := text_of(value))]
    on, off = _switches([name for name in names if name.startswith("-")])
    name = next((name for name in names if not name.startswith("-")), max(on, key=_dashes, default=""))
    parameter = Parameter(name.lstrip("-").replace("-", "_").lower(), on, default=named.get("default", NONE))
    if isinstance(parameter.default, Function):
        parameter.default = parameter.default.call(m, Args([]))
    count, kind = (
        constant(named.get("nargs"), 1),
        named.get("type") or BUILTINS.members.get(parameter.default.type_name),
    )
    parameter.count, parameter.repeats = {1: None, -1: "*"}.get(count, count), bool(constant(named.get("multiple")))
    parameter.required = bool(constant(named.get("required"), not on and count != -1)) and "default" not in named
    if isinstance(kind, Instance) and kind.cls is NAMESPACE:
        parameter.choices = listed_choices(m, kind.attributes["choices"])
    elif isinstance(kind, Instance) and kind.cls.lookup(m, "convert"):
        parameter.convert = lambda m, word: kind.attribute(m, "convert").call(m, Args([word, NONE, NONE]))
    elif kind is BUILTINS.members["bool"] or off or constant(named.get("is_flag")):
        parameter.convert = to_truth
    elif kind and kind.type_name in ("type", "function") and getattr(kind, "name", "") not in ("list", "tuple"):
        parameter.convert = converter(kind)
    if off or constant(named.get("is_flag")) or constant(named.get("count")):
        parameter.default, parameter.convert = named.get("default", NO), to_truth
        switched(parameter, on, off)
    elif "flag_value" in named:
        parameter.count, parameter.switches = 0, dict.fromkeys(on, named["flag_value"])
        parameter.default = named["flag_value"] if constant(named.get("default")) else NONE
    elif is_none(parameter.default) and (parameter.repeats or count == -1):
        parameter.default = Sequence(m, [], "tuple")
    elif text_of(parameter.default) is not None:
        parameter.default = grammar.converted(m, parameter, parameter.default)
    if not on and not parameter.required and count == 1:
        parameter.count = "?"
    return parameter


def _dashes(flag: str) -> int:
    return len(flag) - len(flag.lstrip("-"))


def _switches(names: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """`--amp/--no-amp` declares one flag of each kind."""
    pairs = [[part.strip() for part in name.partition("/")[::2]] for name in names]
    return tuple(on for on, _ in pairs if on), tuple(off for _, off in pairs if off)


class _Declared(Value):
    """`typer.Option(...)` or `typer.Argument(...)`."""

    def __init__(self, args: Args, is_option: bool) -> None:
        self.args, self.is_option = args, is_option


def _typer(function: Value | None) -> Command:
    command = Command(function, is_command=True)
    command.is_annotated = True
    return command


TYPER.function("Option")(lambda m, args: _Declared(args, is_option=True))
TYPER.function("Argument")(lambda m, args: _Declared(args, is_option=False))
TYPER.function("Typer")(lambda m, args: _typer(None))
TYPER.function("run")(lambda m, args: _typer(args.at(0)).call(m, Args([])))


def _annotated(m: Machine, function: Value) -> list[Parameter]:
    return [_typer_parameter(m, slot) for slot in slots_of(m, function)]


def _typer_parameter(m: Machine, slot: Slot) -> Parameter:
    if "Context" in map(label_of, slot.types()):
        return Parameter(slot.name, ("",), 0, foreign())
    declared, names = slot.default, list[Value]()
    if isinstance(declared, _Declared):
        default, names = declared.args.get(0, "default"), declared.args.positional[1:]
        slot = slot._replace(default=None if constant(default) is ... else default)
    elif isinstance(slot.annotation, ast.Subscript) and label_of(slot.annotation) == "Annotated":
        extras = [m.evaluate_in(slot.scope, extra) for extra in subscripts(slot.annotation)[1:]]
        declared = next((extra for extra in extras if isinstance(extra, _Declared)), None)
        names = declared.args.positional if declared else []
    is_option = declared.is_option if isinstance(declared, _Declared) else slot.default is not None
    dashed = slot.name.replace("_", "-")
    on, off = _switches([text for name in names if (text := text_of(name))] or [f"--{dashed}/--no-{dashed}"])
    parameter = parameter_for(m, slot, on if is_option else ())
    if is_option and parameter.is_list:
        parameter.count, parameter.repeats = None, True
    elif is_option:
        switched(parameter, on, off)
    elif not parameter.required:
        parameter.count = "*" if parameter.is_list else "?"
    if text_of(parameter.default) is not None:
        parameter.default = grammar.converted(m, parameter, parameter.default)
    return parameter
