"""How Hydra composes one configuration from defaults lists and a command line's overrides."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.values import Const, Value
from gradguard.libraries.configuration.formats import MODERN_YAML, UNREAD, parse
from gradguard.libraries.configuration.nodes import Node, table_of
from gradguard.libraries.configuration.omegaconf import DICT_CONFIG, fields_of, offer_overrides, scalar
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.constants import NotConstant, to_data, to_value
from gradguard.libraries.python.files import shown
from gradguard.libraries.python.folders import names_in, walk
from gradguard.libraries.python.process import is_placeholder
from gradguard.libraries.shelves import foreign
from gradguard.limits import LIMITS

_PACKAGE_HEADER = re.compile(r"\s*#[ \t]*@package[ \t]+(\S+)")  # not after another comment
_OVERRIDE = re.compile(r"(?P<sign>~|\+{0,2})(?P<key>[^=]+)(?:=(?P<value>.*))?", re.DOTALL)
_SELF = "_self_"


class Config(NamedTuple):
    content: Mapping
    header: str | None  # the package that it asks to be put in


class Part(NamedTuple):
    package: str
    content: Value


def stored_configs(m: Machine) -> dict[str, Config]:
    """Those of the `ConfigStore`, by their paths."""
    return invocation_of(m).kept("ConfigStore", dict)


class Composer:
    def __init__(self, m: Machine, folder: Path, is_launched: bool, has_packages: bool = True) -> None:
        self.m, self.folder = m, folder
        self.has_packages = has_packages  # before Hydra 1.0, every file was merged at the top
        self.is_launched = is_launched  # the overrides are the command line, so another launch can change them
        self.chosen: dict[str, Any] = {}  # by group, or by `group@package`
        self.used: set[str] = set()
        self.selections: list[tuple[str, Any]] = []  # each entry's key on the command line, and its value
        self.defaults: dict[str, Any] = {}  # what `${group}` means in a defaults list
        self.loaded = 0

    def compose(self, name: str | None, words: list[str]) -> Node:
        added: list[Any] = []
        settings: list[re.Match[str]] = []
        for override in filter(None, map(_OVERRIDE.fullmatch, words)):
            if self._options(override["key"].partition("@")[0]) and not (override["value"] or "").startswith("{"):
                self.chosen[override["key"]] = None if override["sign"] == "~" else self._choice(override["value"])
                added += [{override["key"]: None}] if override["sign"] == "+" else []
            elif not is_placeholder(override["key"]):
                settings.append(override)
        asked = list(self.chosen)
        primary = self._load(name) if name else None
        root = Node(self.m, DICT_CONFIG)
        if name and primary is None:
            root.table.rest = foreign()
        for package, content in self._parts(primary or Config(Mapping(self.m), None), "", "", added):
            for key in reversed(package.split(".")) if package else ():
                content = Mapping(self.m, {key: content})
            root.merge(self.m, content)
        for override in settings:
            self._set(root, override["sign"], override["key"], override["value"] or "")
        root.table.slots.pop("hydra", None)
        for key in (key for key in asked if key.partition("@")[0] not in self.used and not key.startswith("hydra")):
            self._complain(f"`{key}` is not in the defaults list; add it with `+{key}=...`")
        if self.is_launched:
            offer_overrides(self.m, root)
            self._offer_groups()
        return root

    def _choice(self, word: str | None) -> Any:
        names = [name.strip(" '\"") for name in (word or "").strip("[]").split(",")]
        return None if word == "null" else names if word and word[0] == "[" else names[0]  # of a sweep, the first

    def _set(self, root: Node, sign: str, key: str, word: str) -> None:
        m, parent, _, last = self.m, *key.rpartition(".")
        if not sign and root.select(m, key) is None and not key.startswith("hydra"):
            self._complain(f"`{key}` is not a key of its configuration; add it with `+{key}=...`")
        if sign != "~":
            root.put(m, key, scalar(m, word if word[:1] in "[{'\"$" else word.partition(",")[0]), merges=True)
        elif holder := root.select(m, parent):
            holder.delete_item(m, Const(last))

    def _complain(self, complaint: str) -> None:
        if self.is_launched:
            invocation_of(self.m).complain(complaint)

    def _options(self, group: str) -> dict[str, Path | None]:
        top = self.folder / group
        found: dict[str, Path | None] = {
            (folder / name).relative_to(top).with_suffix("").as_posix(): folder / name
            for folder, _, names in walk(self.m, top)
            for name in names
            if name.endswith(".yaml")
        }
        stored = (path.removeprefix(f"{group}/") for path in stored_configs(self.m) if path.startswith(f"{group}/"))
        return dict.fromkeys(stored) | found

    def _offer_groups(self) -> None:
        unused = [name for name in names_in(self.m, self.folder) or () if name not in self.used and "." not in name]
        for key, current in [*reversed(self.selections), *((f"+{group}", None) for group in unused)]:
            group = key.lstrip("+").partition("@")[0]
            for name, file in self._options(group).items() if not group.startswith("hydra") else ():
                is_of_inner_group = "/" in name and f"{group}/{name}".rpartition("/")[0] in self.used
                if name != current and not is_of_inner_group:
                    invocation_of(self.m).offer(Spelling(group, (), f"{key}=").selecting(name, file))

    def _load(self, path: str, is_optional: bool = False) -> Config | None:
        m, name = self.m, path.removesuffix(".yaml")
        self.loaded += 1
        if self.loaded > LIMITS.folders:
            if self.loaded == LIMITS.folders + 1:
                m.gap("limit", f"the defaults lists in `{shown(m, self.folder)}` include each other without end")
            return None
        file = self.folder / f"{name}.yaml"
        text = m.loader.read_data(file)
        if text is None:
            if name not in stored_configs(m) and not is_optional:
                m.gap("lost", f"`{shown(m, file)}` is not in the project, or cannot be read")
            return stored_configs(m).get(name)
        data, header = parse(m, text, MODERN_YAML, f"`{shown(m, file)}`"), _PACKAGE_HEADER.match(text)
        content = foreign() if data is UNREAD else to_value(m, data if isinstance(data, dict) else {})
        return Config(table_of(m, content), header and header[1])

    def _parts(self, config: Config, group: str, package: str, added: list[Any], depth: int = 0) -> list[Part]:
        """Later entries are read first, since their `override` lines change what earlier ones select."""
        content = config.content.copy(self.m)
        try:
            entries = list(to_data(self.m, content.slots.pop("defaults")[1]) or ())
        except (KeyError, NotConstant, TypeError):
            entries = []
        entries += [*([] if _SELF in entries else [_SELF]), *added]
        pairs = [next(iter(e.items())) if isinstance(e, dict) and e else (e, UNREAD) for e in entries]
        for words, value in ((str(key).split(), value) for key, value in pairs if value is not UNREAD):
            name, at, target = words[-1].partition("@") if words else ("", "", "")
            name = _within(group, name)
            self.defaults.setdefault(name, value)
            if "override" in words[:-1]:
                self.chosen.setdefault(name + at + target, value)
        parts: list[Part] = []
        for key, value in reversed(pairs if depth < LIMITS.data_depth else []):
            *keywords, name = str(key).split() or [""]
            if name == _SELF:
                parts.insert(0, Part(package, content))
            elif "override" not in keywords:
                parts[:0] = self._entry(name, value, group, package, "optional" in keywords, depth)
        return parts

    def _entry(self, key: str, value: Any, parent: str, package: str, is_optional: bool, depth: int) -> list[Part]:
        written, at, target = key.partition("@")
        if value is UNREAD:  # a config by its path, which nothing overrides
            written, _, value = written.rpartition("/") if written.rfind("/") else ("/", "", written[1:])
            group = _within(parent, written)
        else:
            group = _within(parent, written)
            value = self._selected(group, _joined(package, target) if at else _joined(package, written), value)
        own = _joined(package, target if at else written) if self.has_packages else ""
        if value == "???":
            self._complain(f"`{group}` is required")
            return [Part(own, foreign())]
        parts = []
        for name in value if isinstance(value, list) else [] if value is None else [value]:
            name = re.sub(r"\$\{([\w/]+)\}", lambda found: self._choice_of(found[1]), str(name))
            config = self._load(f"{group}/{name}".lstrip("/"), is_optional or group.startswith("hydra"))
            if config is None:
                if not is_optional and group in self.chosen and not group.startswith("hydra"):
                    self._complain(
                        f"`{name}` is not a choice of `{group}`; choose from {', '.join(self._options(group))}"
                    )
                parts += [] if is_optional or not own else [Part(own, foreign())]
                continue
            if config.header and not at:
                own = _joined("", config.header.replace("_group_", group).replace("_name_", name))
            parts += self._parts(config, group, own, [], depth + 1)
        return parts

    def _selected(self, group: str, package: str, default: Any) -> Any:
        key = group if package == group.replace("/", ".") else f"{group}@{package or '_global_'}"
        value = self.chosen.get(key, self.chosen.get(group, default) if not package else default)
        self.used.add(group)
        self.selections.append((key, value))
        return value

    def _choice_of(self, group: str) -> str:
        return str(self.chosen.get(group, self.defaults.get(group)))


def _within(parent: str, group: str) -> str:
    return group[1:] if group.startswith("/") else f"{parent}/{group}".strip("/")


def _joined(package: str, inner: str) -> str:
    names = [name for name in re.split(r"[./]", f"{package}.{inner}") if name not in ("", "_here_")]
    while "_global_" in names:
        names = names[names.index("_global_") + 1 :]
    return ".".join(names)


def store(m: Machine, path: str, node: Value, package: str | None) -> None:
    stored_configs(m)[path.removesuffix(".yaml")] = Config(table_of(m, fields_of(m, node)), package)
