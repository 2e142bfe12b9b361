"""What `LightningCLI` reads: a subcommand, configuration files and `--model.width` flags. The stub does the rest."""

from __future__ import annotations

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence, items_of, tuple_of
from gradguard.interpreter.values import YES, Args, Const, Value, constant, is_none
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.command_lines.grammar import Parameter
from gradguard.libraries.command_lines.signatures import slots_of
from gradguard.libraries.configuration.formats import MODERN_YAML, UNREAD, load_path
from gradguard.libraries.configuration.nodes import Node, as_dictionary
from gradguard.libraries.configuration.omegaconf import DICT_CONFIG, scalar
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.evaluation import located
from gradguard.libraries.python.files import offer_files
from gradguard.libraries.shelves import foreign
from gradguard.limits import LIMITS

_SUBCOMMANDS = ("fit", "validate", "test", "predict")
_CONFIG = Parameter("config", ("--config", "-c"))


def parse_settings(m: Machine, args: Args) -> Value:
    """`(words or None, default files, has subcommands, model class)` gives the subcommand and the settings."""
    given, invocation = args.at(0), invocation_of(m)
    words = grammar.words_of(given) if isinstance(given, Sequence) else grammar.command_line(m)
    command = next((word for word in words if word in _SUBCOMMANDS), None)
    flags = {word.partition("=")[0] for word in words if word.startswith("--")} - set(_CONFIG.flags)
    found = grammar.match(m, [_CONFIG, *(Parameter(flag[2:].rstrip("+"), (flag,), "?") for flag in flags)], words)
    settings = Node(m, DICT_CONFIG)
    for file in items_of(m, args.at(1)):
        _merge_file(m, settings, file, "")
    for parameter, _, values in found.uses:
        if values and (parameter is _CONFIG or values[0].endswith(MODERN_YAML.suffixes)):
            _merge_file(m, settings, Const(values[0]), "" if parameter is _CONFIG else parameter.name)
        else:
            _set(m, settings, parameter.name, scalar(m, values[0]) if values else YES)
    if isinstance(inner := settings.raw(command or "fit"), Node):
        settings.merge(m, inner)
    # Without a subcommand it would only print its help, so the launch is taken to mean `fit`.
    start = ("fit",) if command is None and constant(args.get(2)) else ()
    if not any(use.parameter is _CONFIG for use in found.uses):
        offer_files(m, Spelling(_CONFIG.name, (*start, _CONFIG.label)), "", "", MODERN_YAML.suffixes)
    for slot in slots_of(m, args.at(3)):
        name = f"model.{slot.name}"
        spelling = invocation.spellings[name] = Spelling(name, (*start, f"--{name}"))
        if isinstance(default := slot.default, Const) and settings.select(m, name) is None:
            settings.put(m, name, Const(default.value))
        if isinstance(current := constant(settings.select(m, name)), bool):
            invocation.offer(spelling.selecting(str(not current).lower()))
    return tuple_of(m, Const(command or "fit"), as_dictionary(m, settings))


def _merge_file(m: Machine, settings: Node, name: Value, key: str) -> None:
    data = load_path(m, name, MODERN_YAML)
    content = foreign() if data is UNREAD else to_value(m, data)
    settings.merge(m, Mapping(m, {key: content}) if key else content)


def _set(m: Machine, settings: Node, key: str, value: Value) -> None:
    """`--model Net` names a class, after which `--model.width` is one of its arguments."""
    path = ""
    for name in key.split("."):
        holder = settings.select(m, path)
        if path and isinstance(holder, Const) and text_of(holder):
            settings.put(m, path, Mapping(m, {"class_path": holder}))
        if settings.select(m, f"{path}.class_path") and name not in ("class_path", "init_args"):
            path += ".init_args"
        path = f"{path}.{name}".lstrip(".")
    settings.put(m, path, value, merges=True)


def construct(m: Machine, args: Args) -> Value:
    """`(class or None, its settings, *arguments)`: settings with a `class_path` build that class instead."""
    cls, settings = args.at(0), args.at(1)
    settings = Mapping(m, {"class_path": settings}) if text_of(settings) else settings
    if not isinstance(settings, Mapping) or "class_path" in settings.slots:
        return _built(m, settings, args.positional[2:], 0)
    if is_none(cls):
        return m.unknown("a class that no configuration names")
    return _called(m, cls, settings, args.positional[2:], 0)


def _built(m: Machine, value: Value, first: list[Value], depth: int) -> Value:
    if isinstance(value, Sequence) and depth < LIMITS.data_depth:
        return Sequence(m, [_built(m, item, [], depth + 1) for item in value.items])
    if not isinstance(value, Mapping) or "class_path" not in value.slots or depth >= LIMITS.data_depth:
        return value
    name = text_of(value.item(m, Const("class_path"))) or "."
    cls = located(m, name) if "." in name else m.home.find(m, name) or located(m, f"torch.optim.{name}")
    return _called(m, cls, value.get(m, Const("init_args"), Mapping(m)), first, depth)


def _called(m: Machine, cls: Value, settings: Value, first: list[Value], depth: int) -> Value:
    table = settings if isinstance(settings, Mapping) else Mapping(m)
    # An argument that is annotated as a callable, such as an optimizer, is given its first arguments later.
    late = {slot.name for slot in slots_of(m, cls) if "Callable" in slot.spelled} if isinstance(cls, Class) else set()
    args = Args(first)
    for key, value, _ in table.entries(m):
        is_late = key.key() in late and isinstance(value, Mapping)
        args.keywords[str(key.key())] = _Later(value, depth) if is_late else _built(m, value, [], depth + 1)
    args.spread = table.rest
    return cls.call(m, args)


class _Later(Value):
    type_name = "function"

    def __init__(self, settings: Value, depth: int) -> None:
        self.settings, self.depth = settings, depth

    def call(self, m: Machine, args: Args) -> Value:
        return _built(m, self.settings, args.positional, self.depth + 1)
