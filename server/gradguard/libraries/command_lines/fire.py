"""Python Fire."""

from __future__ import annotations

from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.values import NO, NONE, YES, Args, Const, Value, constant, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.grammar import Parameter
from gradguard.libraries.command_lines.signatures import slots_of, spellings, to_literal
from gradguard.libraries.python.inspection import function_of
from gradguard.libraries.shelves import Shelf

FIRE = Shelf("fire")


@FIRE.function("Fire")
def _fire(m: Machine, args: Args) -> Value:
    component, words = args.at(0, "component"), grammar.command_line(m)
    if isinstance(component, Class):
        component, words = _called(m, component, words)
    if is_none(component) or isinstance(component, (Instance, Mapping)):
        commands = _commands(m, component)
        command = Parameter("command", choices=[Const(name) for name in commands], required=True, is_command=True)
        chosen = next((word for word in words if word.replace("-", "_") in commands), None)
        if chosen is None:
            grammar.read(m, [command], grammar.Match([], []))
            return NONE
        words.remove(chosen)
        component = commands[chosen.replace("-", "_")]
    result, left = _called(m, component, words)
    grammar.refuse_unknown(m, left)
    return result


def _commands(m: Machine, component: Value) -> dict[str, Value]:
    if isinstance(component, Mapping):
        return {str(key.key()): value for key, value, _ in component.entries(m)}
    if isinstance(component, Instance):
        names = [name for cls in component.cls.mro if cls.node for name in cls.members if name[0] != "_"]
        return {
            name: component.attribute(m, name) for name in names if isinstance(component.cls.lookup(m, name), Function)
        }
    return {name: value for name, value in m.frame.module.frame.names.items() if isinstance(value, Function)}


def _called(m: Machine, target: Value, words: list[str]) -> tuple[Value, list[str]]:
    function, parameters = function_of(m, target), []
    slots = {slot.name: slot.default for slot in slots_of(m, target)}
    if function and function.node.args.kwarg and not isinstance(target, Class):
        named = (word[2:].partition("=")[0].replace("-", "_") for word in words if word.startswith("--"))
        slots |= {name: NONE for name in named if name not in slots and name.removeprefix("no") not in slots}
    for name, default in slots.items():
        parameter = Parameter(name, spellings(name), "?", default or NONE, default is None, convert=to_literal)
        if isinstance(constant(default), bool):
            parameter.switches = dict.fromkeys(parameter.flags, YES) | dict.fromkeys(spellings(name, "--no"), NO)
            parameter.flags = tuple(parameter.switches)
        parameters.append(parameter)
    found = grammar.match(m, parameters, words)
    # A bare word fills the next argument that no flag has named.
    unnamed = [p for p in parameters if all(use.parameter is not p for use in found.uses)]
    while found.unknown and unnamed and not grammar.is_flag(found.unknown[0]) and not isinstance(target, Class):
        found.uses.append(grammar.Use(unnamed.pop(0), "", [found.unknown.pop(0)]))
    values = grammar.read(m, parameters, found)
    values |= {use.parameter.name: YES for use in found.uses if not use.words and not use.parameter.switches}
    return target.call(m, Args([], values)), found.unknown
