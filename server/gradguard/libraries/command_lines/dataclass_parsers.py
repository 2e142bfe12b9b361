"""Parsers that fill dataclasses: tyro, Hugging Face's `HfArgumentParser`, pyrallis and draccus."""

from __future__ import annotations

from dataclasses import replace

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, items_of, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Const, Native, Value, constant, is_none
from gradguard.libraries.command_lines import argparse_model, grammar
from gradguard.libraries.command_lines.grammar import Parameter
from gradguard.libraries.command_lines.signatures import parameter_for, slots_of, spellings, switched, to_truth
from gradguard.libraries.configuration.formats import JSON, UNREAD, YAML, Format, load_path
from gradguard.libraries.configuration.nodes import table_of
from gradguard.libraries.python.constants import to_value
from gradguard.libraries.python.records import NAMESPACE, field_names
from gradguard.libraries.shelves import Shelf, foreign, method
from gradguard.limits import LIMITS

TYRO, PYRALLIS = Shelf("tyro"), Shelf("pyrallis")


class Nest:
    """A dataclass or a function, with a parameter for each plain field and a nest for each dataclass."""

    def __init__(self, m: Machine, target: Value, default: Value | None, prefix: str, negates: bool) -> None:
        self.target, self.prefix = target, prefix
        self.parameters: list[Parameter] = []
        self.inner: dict[str, Nest | None] = {}
        for slot in slots_of(m, target):
            slot = slot._replace(default=default.attribute(m, slot.name)) if isinstance(default, Instance) else slot
            classes = [slot.default.cls] if isinstance(slot.default, Instance) else slot.classes(m)
            record = next((cls for cls in classes if field_names(m, cls)), None)
            name, self.inner[slot.name] = prefix + slot.name, None
            if record and not (slot.default and is_none(slot.default)) and prefix.count(".") < LIMITS.recursion:
                self.inner[slot.name] = nest = Nest(m, record, slot.default, f"{name}.", negates)
                self.parameters += nest.parameters
                continue
            self.parameters.append(parameter := parameter_for(m, slot._replace(name=name), spellings(name)))
            if negates and slot.default:
                switched(parameter, parameter.flags, spellings(f"{prefix}no_{slot.name}"))

    def built(self, m: Machine, values: dict[str, Value]) -> Value:
        named = {
            name: nest.built(m, values) if nest else values[self.prefix + name] for name, nest in self.inner.items()
        }
        return self.target.call(m, Args([], named))


def _parse(m: Machine, parameters: list[Parameter], given: Value) -> dict[str, Value]:
    found = grammar.match(m, parameters, grammar.command_line(m) if is_none(given) else grammar.words_of(given))
    grammar.refuse_unknown(m, found.unknown)
    return grammar.read(m, parameters, found)


@TYRO.function("cli")
def _tyro(m: Machine, args: Args) -> Value:
    target = args.at(0, "f")
    if isinstance(target, Unknown):
        m.gap("lost", "what `tyro.cli` is given is not known")
        return m.unknown("options that are not known")
    nest = Nest(m, target, args.get(None, "default"), "", negates=True)
    return nest.built(m, _parse(m, nest.parameters, args.at(None, "args")))


@PYRALLIS.function("parse")
def _pyrallis(m: Machine, args: Args) -> Value:
    nest = Nest(m, args.at(0, "config_class"), None, "", negates=False)
    path = Parameter("config_path", ("--config_path",), default=args.at(1, "config_path"))
    name = grammar.read(m, [path], grammar.match(m, [path], grammar.command_line(m)))[path.name]
    data = {} if is_none(name) else load_path(m, name, YAML)
    parameters = []
    for parameter in nest.parameters:
        held = data
        for key in parameter.name.split("."):
            held = held.get(key, UNREAD) if isinstance(held, dict) else UNREAD
        parameters.append(
            parameter if held is UNREAD else replace(parameter, default=to_value(m, held), required=False)
        )
    return nest.built(m, _parse(m, [path, *parameters], NONE))


@PYRALLIS.function("wrap")
def _wrap(m: Machine, outer: Args) -> Value:
    def decorate(m: Machine, args: Args) -> Value:
        function = args.at(0)

        def run(m: Machine, args: Args) -> Value:
            classes = [cls for slot in slots_of(m, function)[:1] for cls in slot.classes(m)]
            config = _pyrallis(m, Args([classes[0], outer.at(0, "config_path")])) if classes else foreign()
            return function.call(m, args.behind(config))

        return Native(run, {"__wrapped__": function})

    return Native(decorate)


HF_ARGUMENT_PARSER = Class("HfArgumentParser", [argparse_model.PARSER])


@method(HF_ARGUMENT_PARSER, "__init__")
def _declare_fields(m: Machine, args: Args) -> Value:
    parser, given = args.at(0), args.at(1, "dataclass_types")
    own, classes = argparse_model.declarations(parser), items_of(m, given) if isinstance(given, Sequence) else [given]
    parser.set_attribute(m, "dataclass_types", Sequence(m, classes))
    for cls in classes:
        # The model of `TrainingArguments` declares only the few that bear on training.
        own.is_whole &= isinstance(cls, Class) and not cls.open and not cls.lookup(m, "__getattr__")
        for slot in slots_of(m, cls):
            own.parameters.append(parameter := parameter_for(m, slot, spellings(slot.name)))
            if choices := slot.metadata and table_of(m, slot.metadata).slots.get("choices"):
                parameter.choices = argparse_model.listed_choices(m, choices[1])
            if parameter.convert is to_truth and parameter.required:
                parameter.default, parameter.required = NO, False
            negations = spellings(f"no_{slot.name}") if constant(slot.default) is True else ()
            switched(parameter, parameter.flags, negations, takes_value=True)
    return NONE


def _records(m: Machine, parser: Value, values: Mapping) -> list[Value]:
    records = []
    for cls in parser.attribute(m, "dataclass_types").parts():
        names = [slot.name for slot in slots_of(m, cls)]
        args = Args([], {name: values.item(m, Const(name)) for name in names if name in values.slots})
        args.spread = values.rest
        records.append(cls.call(m, args))
    return records


@method(HF_ARGUMENT_PARSER, "parse_args_into_dataclasses")
def _into_dataclasses(m: Machine, args: Args) -> Value:
    parser, given, namespace = args.at(0), args.at(1, "args"), Instance(m, NAMESPACE)
    left = argparse_model.parse(
        m, parser, grammar.command_line(m) if is_none(given) else grammar.words_of(given), namespace
    )
    records = _records(m, parser, Mapping(m, namespace.attributes))
    fields = {slot.name for cls in parser.attribute(m, "dataclass_types").parts() for slot in slots_of(m, cls)}
    if others := {name: value for name, value in namespace.attributes.items() if name not in fields}:
        records.append(Instance(m, NAMESPACE, others))
    if constant(args.get(2, "return_remaining_strings")):
        return tuple_of(m, *records, to_value(m, left))
    grammar.refuse_unknown(m, left)
    return tuple_of(m, *records)


def _from_file(format: Format) -> None:
    def parse(m: Machine, args: Args) -> Value:
        data = load_path(m, args.at(1, f"{format.name.lower()}_file"), format)
        values = to_value(m, data, "") if isinstance(data, dict) else foreign()
        return tuple_of(m, *_records(m, args.at(0), table_of(m, values)))

    method(HF_ARGUMENT_PARSER, f"parse_{format.name.lower()}_file")(parse)


_from_file(JSON)
_from_file(YAML)
method(HF_ARGUMENT_PARSER, "parse_dict")(lambda m, a: tuple_of(m, *_records(m, a.at(0), table_of(m, a.at(1, "args")))))
