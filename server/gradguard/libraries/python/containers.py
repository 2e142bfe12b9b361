"""list, tuple, set, deque and dict, as classes that can be called and subclassed."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.choices import Choice, boolean, either_value
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Attributes, Class, Instance
from gradguard.interpreter.operators import holds
from gradguard.interpreter.sequences import Sequence, Stream, entries_of, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import MISSING, NONE, Args, Bound, Const, Method, Native, Value, integer

SequenceCode = Callable[[Machine, Sequence, Args], Value | None]
MappingCode = Callable[[Machine, Mapping, Args], Value | None]
SEQUENCE_METHODS: dict[str, Value] = {}
MAPPING_METHODS: dict[str, Value] = {}


def payload_of(value: Value) -> Value:
    return value.payload or value if isinstance(value, Instance) else value


def sequence_method(*names: str) -> Callable[[SequenceCode], SequenceCode]:
    def register(code: SequenceCode) -> SequenceCode:
        def run(m: Machine, args: Args) -> Value:
            items = payload_of(args.at(0))
            return (code(m, items, args.after(1)) or NONE) if isinstance(items, Sequence) else m.plain()

        SEQUENCE_METHODS.update(dict.fromkeys(names, Method(run)))
        return code

    return register


def mapping_method(*names: str) -> Callable[[MappingCode], MappingCode]:
    def register(code: MappingCode) -> MappingCode:
        def run(m: Machine, args: Args) -> Value:
            table = payload_of(args.at(0))
            return (code(m, table, args.after(1)) or NONE) if isinstance(table, Mapping) else m.plain()

        MAPPING_METHODS.update(dict.fromkeys(names, Method(run)))
        return code

    return register


def _shared_methods(
    register: Callable[[str], Callable[[Callable[[Machine, Value, Args], Value | None]], object]],
) -> None:
    register("__getitem__")(lambda m, own, args: own.item(m, args.at(0)))
    register("__setitem__")(lambda m, own, args: own.set_item(m, args.at(0), args.at(1)))
    register("__delitem__")(lambda m, own, args: own.delete_item(m, args.at(0)))
    register("__contains__")(lambda m, own, args: boolean(m, own.contains(m, args.at(0))))
    register("__len__")(lambda m, own, args: own.length(m))
    register("__iter__")(lambda m, own, args: Stream(own.series(m)))


_shared_methods(sequence_method)
_shared_methods(mapping_method)


@sequence_method("append", "add", "put")
def _append(m: Machine, items: Sequence, args: Args) -> None:
    m.note_binding(None, args.at(0))
    items.append(m, args.at(0))


@sequence_method("extend", "update", "__init__")
def _extend(m: Machine, items: Sequence, args: Args) -> None:
    if args.positional:
        m.note_binding(None, args.at(0))
        items.extend(m, args.at(0))


@sequence_method("insert")
def _insert(m: Machine, items: Sequence, args: Args) -> None:
    m.note_binding(None, args.at(1))
    entries, at = list(items.entries(m)), integer(args.get(0))
    if at is None:
        items.append(m, args.at(1))
    else:
        entries.insert(at, (args.at(1), TRUE, m.passes_since(items.created)))
        items.replace(m, entries)


@sequence_method("appendleft")
def _append_left(m: Machine, items: Sequence, args: Args) -> None:
    _insert(m, items, args.behind(Const(0)))


@sequence_method("pop")
def _pop(m: Machine, items: Sequence, args: Args) -> Value:
    index = args.at(0, default=Const(-1))
    item = items.item(m, index)
    items.delete_item(m, index)
    return item


@sequence_method("popleft", "get")
def _pop_left(m: Machine, items: Sequence, args: Args) -> Value:
    return _pop(m, items, Args([Const(0)])) or NONE


@sequence_method("clear")
def _clear(m: Machine, items: Sequence, args: Args) -> None:
    items.replace(m, [])
    items.exact, items.created = True, m.steps


@sequence_method("remove", "discard")
def _remove(m: Machine, items: Sequence, args: Args) -> None:
    items.replace(m, [entry for entry in items.entries(m) if entry[0].key() != args.at(0).key()])


@sequence_method("reverse")
def _reverse(m: Machine, items: Sequence, args: Args) -> None:
    items.replace(m, list(items.entries(m))[::-1])


@sequence_method("index")
def _index(m: Machine, items: Sequence, args: Args) -> Value:
    for position, item in enumerate(items.items if items.runs is None else ()):
        if isinstance(item, Const) and isinstance(args.at(0), Const) and holds(m, "eq", item, args.at(0)):
            return Const(position)
    return m.plain()


sequence_method("copy")(lambda m, items, args: items.copy(m))
mapping_method("copy")(lambda m, table, args: table.copy(m))
mapping_method("keys")(lambda m, table, args: table.keys(m))
mapping_method("get")(lambda m, table, args: table.get(m, args.at(0), args.at(1, "default")))
mapping_method("values")(lambda m, table, args: table.listed(m, [(v, c) for _, v, c in table.entries(m)]))
mapping_method("items")(
    lambda m, table, args: table.listed(m, [(tuple_of(m, k, v), c) for k, v, c in table.entries(m)])
)


@mapping_method("update", "__init__")
def _update(m: Machine, table: Mapping, args: Args) -> None:
    named = Mapping(m, args.keywords)
    named.rest = args.spread
    for source in (*args.positional, named):
        m.note_binding(None, source)
        table.merge(m, source)


@mapping_method("pop")
def _pop_key(m: Machine, table: Mapping, args: Args) -> Value:
    value = table.get(m, args.at(0), default) if (default := args.get(1)) else table.item(m, args.at(0))
    table.delete_item(m, args.at(0))
    return value


@mapping_method("setdefault")
def _set_default(m: Machine, table: Mapping, args: Args) -> Value:
    value = table.get(m, args.at(0), args.at(1))
    table.set_item(m, args.at(0), value)
    return value


@mapping_method("clear")
def _clear_keys(m: Machine, table: Mapping, args: Args) -> None:
    for key, _ in list(table.slots.values()):
        table.delete_item(m, key)


def collected(m: Machine, source: Value | None, type_name: str) -> Value:
    if isinstance(source, Choice):
        return source.each(m, lambda option: collected(m, option, type_name))
    if isinstance(source, Unknown):
        return source
    made = Sequence(m, [], type_name)
    if source is not None:
        made.extend(m, source)
    return made


def _sequence_class(name: str) -> Class:
    def make(m: Machine, cls: Class, args: Args) -> Value:
        if cls.node is not None:
            return cls.construct(m, args, Sequence(m, [], name))
        made = collected(m, args.get(0, "iterable"), name)
        if isinstance(made, Sequence):
            made.limit = integer(args.get(1, "maxlen"))
            if name == "set":
                made.replace(m, {entry[0].key(): entry for entry in made.entries(m)}.values())
        return made

    return Class(name, members=SEQUENCE_METHODS, factory=make)


def _make_mapping(m: Machine, cls: Class, args: Args) -> Value:
    made = Mapping(m)
    if cls.node is not None:
        return cls.construct(m, args, made)
    _update(m, made, args)
    return made


def _from_keys(m: Machine, args: Args) -> Value:
    made = Mapping(m)
    for key, cond, _ in entries_of(m, args.at(0).series(m)):
        made.set_item(m, key, either_value(m, cond, args.at(1), MISSING))
    return made


MAPPING_METHODS["fromkeys"] = Native(_from_keys)
LIST, TUPLE, SET, DEQUE = map(_sequence_class, ("list", "tuple", "set", "deque"))
DICT = Class("dict", members=MAPPING_METHODS, factory=_make_mapping)


def container_attribute(m: Machine, value: Value, name: str) -> Value:
    if isinstance(value, Attributes):
        return Native(lambda m, args: _on_attributes(m, value.instance, name, args))
    code = (MAPPING_METHODS if isinstance(value, Mapping) else SEQUENCE_METHODS).get(name)
    if code and isinstance(value, (Mapping, Sequence)) and (value.type_name != "tuple" or hasattr((), name)):
        return Bound(code, value)
    return m.plain() if value.has_attribute(m, name) else m.unknown("an attribute that a container does not have")


def _on_attributes(m: Machine, instance: Instance, name: str, args: Args) -> Value:
    table = Mapping(m, instance.attributes)
    result = container_attribute(m, table, name).call(m, args)
    if name in ("update", "setdefault", "pop"):
        instance.attributes.update({key: value for key, (_, value) in table.slots.items() if isinstance(key, str)})
        instance.open |= table.rest is not None
    return result
