"""Dictionaries whose keys are also attributes: EasyDict, Munch, Box, and the base of every library's configuration."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import MISSING, NONE, Args, Const, Flag, Method, Native, Option, Value
from gradguard.libraries.python.containers import DICT, payload_of
from gradguard.libraries.shelves import Registrar, Shelf, foreign
from gradguard.limits import LIMITS

# A class's native method that is given each constant stored in a node, and returns what to store.
STORED_CONSTANT = "<stored constant>"


class Placed(Value):
    """A value that depends on where in a tree it stands."""

    def placed_in(self, node: Node, lists: int) -> Value:
        raise NotImplementedError


class Node(Instance):
    __slots__ = ("name", "parent", "table")

    def __init__(self, m: Machine, cls: Class, parent: Node | None = None, name: str = "") -> None:
        super().__init__(m, cls)
        self.payload = self.table = Mapping(m)
        self.parent, self.name, self.table.is_shared = parent, name, False

    def path_to(self, key: object) -> str:
        return f"{self.parent.path_to(self.name)}.{key}" if self.parent else str(key)

    def raw(self, key: object) -> Value | None:
        """As it is stored: no reference is followed."""
        slot = self.table.slots.get(key)
        return slot[1] if slot and slot[1] is not MISSING else None

    def raw_items(self) -> Iterator[tuple[Value, Value]]:
        return ((key, value) for key, value in list(self.table.slots.values()) if value is not MISSING)

    def attribute(self, m: Machine, name: str) -> Value:
        if self.raw(name) is not None:
            return self.table.item(m, Const(name))
        if name == "__dict__":
            return self.table
        if (member := self.find(m, name)) or name == "__class__":
            return member or self.cls
        if self.table.rest:
            return self.table.rest.attribute(m, name)
        if ADDICT in self.cls.mro:
            self.set_attribute(m, name, Mapping(m))
            return self.attribute(m, name)
        # Older releases of these libraries gave None, so a clause that catches everything is no sign of an error.
        is_expected = any("AttributeError" in (handler.names or ()) for clauses in m.handlers for handler in clauses)
        return NONE if is_expected and m.throw("AttributeError") else m.phase(self).attribute(m, name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if self.cls.lookup(m, name) else self.table.contains(m, Const(name))

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        self.set_item(m, Const(name), value)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        self.table.set_item(m, index, self.adopted(m, index.key(), value))

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        is_dictionary = DICT in self.cls.mro
        return FALSE if cls.name == "dict" and not is_dictionary else super().instance_of(m, cls)

    def adopted(self, m: Machine, key: object, value: Value, lists: int = 0, copies: bool = False) -> Value:
        """The value as this tree holds it: a dictionary becomes a node."""
        m.tick()
        if isinstance(value, Placed):
            return value.placed_in(self, lists)
        if isinstance(value, Choice):
            return choose(m, [(cond, self.adopted(m, key, held, lists, copies)) for cond, held in value.options])
        if type(value) in (Const, Flag, Option) and (convert := self.cls.lookup(m, STORED_CONSTANT)):
            return convert.call(m, Args([self, Const(key), value, Const(lists)]))
        if lists > LIMITS.data_depth or self.path_to("").count(".") > LIMITS.data_depth:
            return foreign()  # it holds itself
        if isinstance(value, Node) and not copies and not value.cls.lookup(m, STORED_CONSTANT):
            return value
        if isinstance(value, Node) and not copies and value.parent is None and not self._is_within(value):
            value.parent, value.name = self, str(key)
            return value
        if isinstance(value, (Mapping, Node)):
            modelled = next(cls for cls in self.cls.mro if cls.node is None)
            return Node(m, value.cls if isinstance(value, Node) else modelled, self, str(key)).filled(m, value)
        if isinstance(value, Sequence) and value.runs is None and value.type_name in ("list", "tuple"):
            made = value.copy(m)
            made.items = [self.adopted(m, key, item, lists + 1, copies) for item in value.items]
            return made
        return value

    def _is_within(self, other: Node) -> bool:
        return self is other or (self.parent is not None and self.parent._is_within(other))

    def filled(self, m: Machine, source: Value) -> Node:
        table = table_of(m, source)
        self.table.rest = self.table.rest or table.rest
        for key, value in list(table.slots.values()):
            if value is not MISSING:
                self.table.set_item(m, key, self.adopted(m, key.key(), value, copies=True))
        return self

    def copied(self, m: Machine) -> Node:
        """With everything below it. References still lead into the tree that it came from."""
        return Node(m, self.cls, self.parent, self.name).filled(m, self)

    def merge(self, m: Machine, other: Value) -> None:
        """Dictionaries merge, and anything else replaces."""
        if isinstance(other, Choice):
            other.each(m, lambda option: self.merge(m, option))
            return
        table = table_of(m, other)
        self.table.rest = self.table.rest or table.rest
        for key, value in list(table.slots.values()):
            old = self.raw(key.key())
            old = old.now(m) if isinstance(old, Choice) else old
            if isinstance(old, Node) and isinstance(value, (Mapping, Node)):
                old.merge(m, value)
            elif value is not MISSING and not (old and isinstance(value, Mandatory)):
                self.table.set_item(m, key, self.adopted(m, key.key(), value, copies=True))

    def put(self, m: Machine, dotted: str, value: Value, merges: bool = False) -> None:
        """Sets `a.b.0.c`, making the dictionaries on the way."""
        *path, last = dotted.split(".")
        holder: Value = self
        for name in path:
            if isinstance(holder, Node) and not isinstance(step(m, holder, name), (Node, Sequence, Choice)):
                holder.set_attribute(m, name, Mapping(m))
            holder = step(m, holder, name) or foreign()
        if isinstance(holder, Node) and merges:
            holder.merge(m, Mapping(m, {last: value}))
        else:
            holder.set_item(m, Const(int(last) if isinstance(holder, Sequence) and last.isdecimal() else last), value)

    def select(self, m: Machine, dotted: str) -> Value | None:
        found: Value | None = self
        for name in filter(None, dotted.replace("[", ".").replace("]", "").split(".")):
            found = found and step(m, found, name)
        return found

    def leaves(self) -> Iterator[tuple[Node, Value, Value]]:
        for key, value in self.raw_items():
            if isinstance(value, Node):
                yield from value.leaves()
            else:
                yield self, key, value


class Mandatory(Unknown):
    """A value that the configuration leaves to be given later: `???`."""

    __slots__ = ()


def step(m: Machine, holder: Value, name: str) -> Value | None:
    if isinstance(holder, Node):
        held = holder.raw(name) or (holder.raw(int(name)) if name.isdecimal() else None)
        return held.now(m) if held else holder.table.rest and holder.table.rest.attribute(m, name)
    if isinstance(holder, Sequence):
        return holder.items[int(name)].now(m) if name.isdecimal() and int(name) < len(holder.items) else None
    return holder.item(m, Const(name)) if isinstance(holder, (Choice, Unknown)) else None


def table_of(m: Machine, source: Value) -> Mapping:
    if isinstance(table := payload_of(source), Mapping):
        return table
    table = Mapping(m)
    if not (isinstance(source, Const) and source.value is None):
        table.merge(m, source)
    return table


def as_dictionary(m: Machine, value: Value, depth: int = 0) -> Value:
    """Plain dictionaries and lists, with references followed."""
    m.tick()
    value = value.now(m)
    if depth > LIMITS.data_depth:
        return foreign()
    if isinstance(value, Node):
        made = value.table.copy(m)
        made.slots = {name: (key, as_dictionary(m, held, depth + 1)) for name, (key, held) in made.slots.items()}
        return made
    if isinstance(value, Sequence) and value.runs is None:
        return Sequence(m, [as_dictionary(m, item, depth + 1) for item in value.items], value.type_name)
    return value


NodeCode = Callable[[Machine, Node, Args], Value | None]


def node_method(cls: Class, *names: str) -> Callable[[NodeCode], NodeCode]:
    def register(code: NodeCode) -> NodeCode:
        def run(m: Machine, args: Args) -> Value:
            node = args.at(0)
            return (code(m, node, args.after(1)) or NONE) if isinstance(node, Node) else foreign()

        cls.members.update(dict.fromkeys(names, Method(run)))
        return code

    return register


def class_function(cls: Class, *names: str) -> Registrar:
    def register(code: Callable[[Machine, Args], Value]) -> Callable[[Machine, Args], Value]:
        cls.members.update(dict.fromkeys(names, Native(code)))
        return code

    return register


def _make(m: Machine, cls: Class, args: Args) -> Value:
    if isinstance(given := args.get(0), Unknown) and cls.node is None and not args.keywords:
        return given
    node = Node(m, cls)
    (cls.lookup(m, "__init__") or NONE).call(m, args.behind(node))
    return node


def node_class(name: str, is_dictionary: bool = True, names_options: bool = False) -> Class:
    cls = Class(name, [NODE, DICT] if is_dictionary else [NODE], factory=_make)
    if names_options:
        node_method(cls, STORED_CONSTANT)(lambda m, node, args: as_named_option(node, args))
    return cls


def as_named_option(node: Node, args: Args) -> Value:
    value = args.at(1)
    assert isinstance(value, Const)
    return value if isinstance(value, Option) else Option(value.value, node.path_to(args.at(0).key()))


NODE = Class("AttributeDict", members=dict(DICT.members))
node_method(NODE, "__setitem__", "__setattr__")(lambda m, node, args: node.set_item(m, args.at(0), args.at(1)))
node_method(NODE, "__getattr__")(lambda m, node, args: node.attribute(m, str(args.at(0).key())))
node_method(NODE, "copy", "__copy__", "__deepcopy__", "deepcopy")(lambda m, node, args: node.copied(m))
node_method(NODE, "to_dict", "toDict")(lambda m, node, args: as_dictionary(m, node))


@node_method(NODE, "__init__", "update")
def _update(m: Machine, node: Node, args: Args) -> None:
    named = Mapping(m, args.keywords)
    named.rest = args.spread
    for source in (*args.positional, named):
        m.note_binding(None, source)
        node.filled(m, source)


ATTRIBUTE_DICTIONARY, ADDICT = node_class("EasyDict"), node_class("Dict")
node_method(ADDICT, "update")(lambda m, node, args: node.merge(m, args.at(0)))
ATTRIBUTE_DICTIONARY.members["fromDict"] = ATTRIBUTE_DICTIONARY
ATTRIBUTE_DICTIONARIES = Shelf("easydict")
ATTRIBUTE_DICTIONARIES.add(ATTRIBUTE_DICTIONARY, "EasyDict", "Munch", "munchify", "AttrDict", "Box", "DotMap", "Bunch")
ATTRIBUTE_DICTIONARIES.add(ADDICT, "Dict")
