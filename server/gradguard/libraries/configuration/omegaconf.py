"""OmegaConf. A `${...}` is worked out each time that it is read, as there, so it sees later merges."""

from __future__ import annotations

import re
from collections.abc import Callable

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, items_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Native, NativeCode, Option, Value, constant, is_none
from gradguard.libraries.command_lines.grammar import command_line, words_of
from gradguard.libraries.configuration.formats import MODERN_YAML, UNREAD, load, load_path, parse
from gradguard.libraries.configuration.nodes import (
    STORED_CONSTANT,
    Mandatory,
    Node,
    Placed,
    as_dictionary,
    as_named_option,
    class_function,
    node_class,
    node_method,
)
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.contexts import Transparent
from gradguard.libraries.python.files import Contents
from gradguard.libraries.python.process import is_placeholder
from gradguard.libraries.python.records import field_names, field_value
from gradguard.libraries.shelves import Shelf, first_argument, foreign
from gradguard.limits import LIMITS

OMEGACONF = Shelf("omegaconf")
DICT_CONFIG = OMEGACONF.add(node_class("DictConfig", is_dictionary=False), "DictConfig", "Container")
LIST_CONFIG = OMEGACONF.add(Class("ListConfig", factory=lambda m, cls, args: args.at(0)), "ListConfig")
LIST_CONFIG.stands_for = frozenset({"list"})
_FUNCTIONS = OMEGACONF.add(Class("OmegaConf"), "OmegaConf")
OMEGACONF.add(OMEGACONF, "omegaconf", "dictconfig", "listconfig")
OMEGACONF.add(Const("???"), "MISSING")
OMEGACONF.function("open_dict", "read_write", "flag_override")(lambda m, args: Transparent())
OMEGACONF.function("II")(lambda m, args: Const(f"${{{constant(args.get(0))}}}"))
OMEGACONF.function("SI")(first_argument)
class_function(_FUNCTIONS, "set_struct", "set_readonly", "save", "to_yaml", "resolve")(lambda m, args: foreign())


class Reference(Placed):
    def __init__(self, text: str, node: Node, lists: int) -> None:
        self.text, self.node, self.lists = text, node, lists
        self.is_open = False  # it is being worked out, so meeting it again is a cycle
        self.unknown = foreign()

    def placed_in(self, node: Node, lists: int) -> Value:
        return Reference(self.text, node, lists)

    def now(self, m: Machine) -> Value:
        budget = invocation_of(m).kept(Reference, lambda: [LIMITS.data_nodes])
        if self.is_open or budget[0] < 0:
            return self.unknown
        if (left := budget[0] - 1) < 0:
            m.gap("limit", f"a configuration's references were followed {LIMITS.data_nodes:,} times")
        budget[0], self.is_open = left, True
        try:
            return self._expanded(m, self.text)
        finally:
            self.is_open = False

    def _expanded(self, m: Machine, text: str) -> Value:
        parts = [self._looked_up(m, part[2:-1]) if part[:2] == "${" else Const(part) for part in _split(text, "")]
        if len(parts) == 1:
            return parts[0]
        joined = "".join(str(constant(part)) for part in parts)
        return (
            Const(joined) if all(isinstance(p, Const) for p in parts) and len(joined) <= LIMITS.text else self.unknown
        )

    def _looked_up(self, m: Machine, inner: str) -> Value:
        if call := re.fullmatch(r"\s*([\w.-]+):(.*)", inner, re.DOTALL):
            return self._resolved(m, call[1], [self._argument(m, word.strip()) for word in _split(call[2], ",")])
        key = text_of(self._expanded(m, inner.strip()))
        return self.unknown if key is None else self._selected(m, key) or self.unknown

    def _selected(self, m: Machine, key: str) -> Value | None:
        node, dots = self.node, len(key) - len(key.lstrip("."))
        steps = dots - 1 - self.lists if dots else LIMITS.data_depth
        while steps > 0 and node.parent:
            node, steps = node.parent, steps - 1
        return node.select(m, key)

    def _argument(self, m: Machine, word: str) -> Value:
        if word[:1] in ("'", '"'):
            return self._expanded(m, word[1:-1])
        return self._expanded(m, word) if "${" in word else scalar(m, word)

    def _resolved(self, m: Machine, name: str, given: list[Value]) -> Value:
        if resolver := _resolvers(m).get(name):
            return resolver.call(m, Args(given))
        if name in ("oc.env", "env") and len(given) == 2:
            return given[1] if is_none(given[1]) or not isinstance(given[1], Const) else Const(str(given[1].value))
        first = text_of(given[0]) if given else None
        if name == "oc.select" and first is not None:
            return self._selected(m, first) or (given[1] if len(given) > 1 else NONE)
        if name == "hydra" and first == "runtime.cwd":
            return Const(str(invocation_of(m).folder))
        return scalar(m, first) if name == "oc.decode" and first is not None else self.unknown


def _split(text: str, separator: str) -> list[str]:
    """At the separator, outside brackets and quotes. With none, around each outermost `${...}`."""
    parts, depth, quote = [""], 0, ""
    for position, character in enumerate(text):
        if not separator and not depth and text.startswith("${", position):
            parts.append("")
        is_inside = bool(separator) or parts[-1].startswith("$")
        if is_inside and character in "'\"" and quote in ("", character):
            quote = "" if quote else character
        elif is_inside and not quote:
            depth += (character in "{[") - (character in "}]")
        if character == separator and not depth and not quote:
            parts.append("")
            continue
        parts[-1] += character
        if not separator and not depth and character == "}":
            parts.append("")
    return [part for part in parts if part]


def _resolvers(m: Machine) -> dict[object, Value]:
    return invocation_of(m).kept("resolvers", dict)


@class_function(_FUNCTIONS, "register_new_resolver", "register_resolver")
def _register_resolver(m: Machine, args: Args) -> Value:
    _resolvers(m)[args.at(0, "name").key()] = args.at(1, "resolver")
    return NONE


@node_method(DICT_CONFIG, STORED_CONSTANT)
def _stored(m: Machine, node: Node, args: Args) -> Value:
    text = constant(args.get(1))
    if text == "???":
        return Mandatory("a value that the configuration leaves open", None, plain=True)
    if isinstance(text, str) and "${" in text:
        return Reference(text, node, constant(args.get(2))) if len(text) <= LIMITS.text else foreign()
    return as_named_option(node, args)


@node_method(DICT_CONFIG, "get")
def _get(m: Machine, node: Node, args: Args) -> Value:
    key, default = args.at(0, "key"), args.at(1, "default_value")
    return default if isinstance(node.raw(key.key()), Mandatory) else node.table.get(m, key, default)


@node_method(DICT_CONFIG, "merge_with")
def _merge_with(m: Machine, node: Node, args: Args) -> None:
    for other in args.positional:
        node.merge(m, fields_of(m, other))


@node_method(DICT_CONFIG, "merge_with_dotlist")
def _merge_words(m: Machine, node: Node, args: Args) -> None:
    node.merge(m, _from_words(m, words_of(args.at(0))))


@node_method(DICT_CONFIG, "merge_with_cli")
def _merge_command_line(m: Machine, node: Node, args: Args) -> None:
    node.merge(m, _from_command_line(m, Args([])))
    offer_overrides(m, node)


def scalar(m: Machine, word: str) -> Value:
    """A value as a command line or a resolver's argument spells it."""
    if "${" in word and word[:1] not in "[{'\"":
        return Const(word)
    if is_placeholder(word) and "${" not in word:
        return foreign()
    # YAML needs a space after a colon, and reads `no` and `on` as truth values.
    spaced = re.sub(r":(?!\s)", ": ", word) if word[:1] == "{" else word
    data = (
        parse(m, spaced, MODERN_YAML, f"`{word}`")
        if re.match(r"[\[{'\"\d.+-]|(true|false|null)$", word.lower())
        else word
    )
    return foreign() if data is UNREAD else to_value(m, data)


def fields_of(m: Machine, value: Value, depth: int = 0) -> Value:
    """A dataclass, or an instance of one, as nested dictionaries."""
    cls = value.cls if isinstance(value, Instance) else value
    if not isinstance(cls, Class) or not (names := field_names(m, cls)) or depth > LIMITS.data_depth:
        return value
    held = {name: field_value(m, cls, name) if value is cls else value.attribute(m, name) for name in names}
    return Mapping(m, {name: fields_of(m, inner or Const("???"), depth + 1) for name, inner in held.items()})


def configuration(m: Machine, source: Value) -> Value:
    if isinstance(source, Unknown):
        return source
    root = Node(m, DICT_CONFIG)
    return root.adopted(m, "", source) if isinstance(source, Sequence) else root.filled(m, fields_of(m, source))


def _function(*names: str) -> Callable[[NativeCode], NativeCode]:
    return lambda code: class_function(_FUNCTIONS, *names)(for_each_choice(code))


@_function("create", "structured")
def _create(m: Machine, args: Args) -> Value:
    source = first_argument(m, args)
    if isinstance(source, Contents) or text_of(source) is not None:
        data = load(m, source, MODERN_YAML)
        source = foreign() if data is UNREAD else to_value(m, data)
    return configuration(m, source)


@_function("load")
def _load(m: Machine, args: Args) -> Value:
    source = first_argument(m, args)
    data = load_path(m, source.path if isinstance(source, Contents) else source, MODERN_YAML)
    return foreign() if data is UNREAD else configuration(m, to_value(m, data))


@_function("merge", "unsafe_merge")
def _merge(m: Machine, args: Args) -> Value:
    merged = Node(m, DICT_CONFIG)
    for source in args.values():
        merged.merge(m, fields_of(m, source))
    if any(source in _parsed_overrides(m) for source in args.positional):
        offer_overrides(m, merged)
    return merged


def _from_words(m: Machine, words: list[str]) -> Node:
    node = Node(m, DICT_CONFIG)
    for key, equals, word in (word.partition("=") for word in words):
        node.put(m, key, scalar(m, word) if equals else NONE, merges=True)
    return node


_function("from_dotlist")(lambda m, args: _from_words(m, words_of(first_argument(m, args))))


@_function("from_cli")
def _from_command_line(m: Machine, args: Args) -> Value:
    given = first_argument(m, args)
    node = _from_words(m, command_line(m) if is_none(given) else words_of(given))
    _parsed_overrides(m).append(node)
    return node


def _parsed_overrides(m: Machine) -> list[Value]:
    return invocation_of(m).kept("overrides", list)


def offer_overrides(
    m: Machine, root: Node, start: tuple[str, ...] = (), truths: tuple[str, str] = ("false", "true")
) -> None:
    """Any key can be set with `key=value`."""
    invocation = invocation_of(m)
    for node, key, value in root.leaves():
        name = node.path_to(key.key())
        spelling = invocation.spellings[name] = Spelling(name, start, f"{name}=")
        if isinstance(value, Const):
            node.table.slots[key.key()] = key, Option(value.value, name)
            if isinstance(value.value, bool):
                invocation.offer(spelling.selecting(truths[not value.value]))


@_function("select")
def _select(m: Machine, args: Args) -> Value:
    node, key = args.at(0, "cfg"), text_of(args.get(1, "key"))
    if not isinstance(node, Node) or key is None:
        return foreign()
    found = node.select(m, key)
    return args.at(None, "default") if found is None or isinstance(found, Mandatory) else found


@_function("update")
def _update(m: Machine, args: Args) -> Value:
    node, key = args.at(0, "cfg"), text_of(args.get(1, "key"))
    if isinstance(node, Node) and key is not None:
        node.put(m, key, args.at(2, "value"), merges=bool(constant(args.get(None, "merge"), True)))
    return NONE


@_function("masked_copy")
def _masked_copy(m: Machine, args: Args) -> Value:
    node, keys = args.at(0), args.at(1, "keys")
    names = [str(key.key()) for key in ([keys] if isinstance(keys, Const) else items_of(m, keys))]
    return configuration(m, Mapping(m, {name: node.item(m, Const(name)) for name in names}))


_function("to_container", "to_object")(lambda m, args: as_dictionary(m, args.at(0, "cfg")))
_function("is_dict")(lambda m, args: boolean(m, args.at(0).instance_of(m, DICT_CONFIG)))
_function("is_list")(lambda m, args: boolean(m, args.at(0).instance_of(m, LIST_CONFIG)))
_function("is_config")(lambda m, args: Const(isinstance(args.at(0), (Node, Sequence))))
_FUNCTIONS.members["is_missing"] = Native(lambda m, args: Const(isinstance(args.at(0).item(m, args.at(1)), Mandatory)))
