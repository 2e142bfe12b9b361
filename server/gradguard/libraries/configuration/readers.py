"""json, tomllib, PyYAML and their kin: a file becomes dictionaries and lists of options."""

from __future__ import annotations

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import Args, Native, Value, is_none
from gradguard.libraries.configuration.formats import JSON, MODERN_YAML, TOML, UNREAD, YAML, Format, load, load_path
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.files import Contents
from gradguard.libraries.shelves import Shelf, first_argument, foreign


def _with_hook(m: Machine, data: object, hook: Value, option: str = "") -> Value:
    if isinstance(data, dict):
        inner = {key: _with_hook(m, held, hook, f"{option}.{key}".removeprefix(".")) for key, held in data.items()}
        return hook.call(m, Args([to_value(m, inner)]))
    return to_value(m, [_with_hook(m, item, hook, option) for item in data] if isinstance(data, list) else data, option)


def reader(format: Format, takes_path: bool = False) -> Native:
    def read(m: Machine, args: Args) -> Value:
        source, hook = first_argument(m, args), args.get(None, "object_hook")
        is_path = takes_path and not isinstance(source, Contents)
        data = load_path(m, source, format) if is_path else load(m, source, format)
        # A file that is one list holds examples, whose number here says nothing about training.
        if data is UNREAD or (format is JSON and isinstance(data, list) and text_of(source) is None):
            return foreign()
        return to_value(m, data, "") if hook is None or is_none(hook) else _with_hook(m, data, hook)

    return Native(for_each_choice(read))


def _shelf(name: str, read: Native, *functions: str) -> Shelf:
    shelf = Shelf(name)
    shelf.add(read, *functions)
    return shelf


_JSON = _shelf("json", reader(JSON), "load", "loads")
_TOML = _shelf("tomllib", reader(TOML), "load", "loads")
_OLD_TOML = _shelf("toml", reader(TOML), "loads")
_OLD_TOML.add(reader(TOML, takes_path=True), "load")
_LOADS = ("load", "safe_load", "full_load", "unsafe_load")
_YAML = _shelf("yaml", reader(YAML), *_LOADS)
_RUAMEL = Shelf("ruamel")
_RUAMEL_YAML = _RUAMEL.add(_shelf("ruamel.yaml", reader(MODERN_YAML), *_LOADS, "round_trip_load"), "yaml")
_RUAMEL_YAML.function("YAML")(lambda m, args: _RUAMEL_YAML)

READERS: dict[str, Value] = {
    **dict.fromkeys(("json", "ujson", "simplejson", "orjson", "json5", "commentjson"), _JSON),
    **dict.fromkeys(("tomllib", "tomli"), _TOML),
    **dict.fromkeys(("yaml", "oyaml"), _YAML),
    "toml": _OLD_TOML,
    "ruamel": _RUAMEL,
    "ruamel_yaml": _RUAMEL_YAML,
}
