"""Dataclasses, named tuples, enums and namespaces: objects that are mostly their fields."""

from __future__ import annotations

import ast

from gradguard.interpreter.choices import Choice, boolean
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, items_of, tuple_of
from gradguard.interpreter.unknowns import Unknown, label_of
from gradguard.interpreter.values import NONE, Args, Const, Lazy, Method, Native, Value, constant, is_none
from gradguard.libraries.python.containers import TUPLE
from gradguard.libraries.shelves import Shelf, method

DATACLASSES, ENUM = Shelf("dataclasses"), Shelf("enum")


class Field(Value):
    def __init__(self, args: Args) -> None:
        self.default, self.factory = args.get(None, "default"), args.get(None, "default_factory")
        self.in_constructor = constant(args.get(None, "init"), True)
        self.metadata = args.get(None, "metadata")

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return self.default or m.plain()


def declared_fields(cls: Class) -> dict[str, ast.expr]:
    """Annotated names of the class and its bases, in order."""
    return {
        statement.target.id: statement.annotation
        for base in reversed(cls.mro)
        if base.node and "__match_args__" in base.members
        for statement in base.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
        if label_of(statement.annotation) not in ("ClassVar", "KW_ONLY")
    }


def field_names(m: Machine, cls: Class) -> list[str]:
    fields = cls.lookup(m, "__match_args__")
    return [field.value for field in fields.parts() if isinstance(field, Const)] if fields else []


def _declare_fields(m: Machine, cls: Class) -> None:
    cls.members["__match_args__"] = Lazy(lambda: tuple_of(m, *map(Const, declared_fields(cls))))


def field_value(m: Machine, cls: Class, name: str) -> Value | None:
    """Its default, if it has one."""
    declared = cls.lookup(m, name)
    if not isinstance(declared, Field):
        return declared
    return declared.factory.call(m, Args([])) if declared.factory else declared.default


def _fill(m: Machine, instance: Instance, args: Args) -> None:
    position = 0
    for name in field_names(m, instance.cls):
        declared, value = instance.cls.lookup(m, name), None
        if not isinstance(declared, Field) or declared.in_constructor:
            value, position = args.get(position, name), position + 1
        value = value or field_value(m, instance.cls, name)
        instance.attributes[name] = value or (
            args.spread.item(m, Const(name)) if args.spread else m.unknown("a missing argument")
        )


def _initialise_dataclass(m: Machine, args: Args) -> Value:
    instance = args.at(0)
    if isinstance(instance, Instance):
        _fill(m, instance, args.after(1))
        if isinstance(instance.payload, Mapping):
            # A dataclass that is also a dictionary, such as a model's output, holds its fields that are set.
            instance.payload = Mapping(m, {k: v for k, v in instance.attributes.items() if not is_none(v)})
        else:
            instance.special(m, "__post_init__")
    return NONE


DATACLASS_CONSTRUCTOR = Method(_initialise_dataclass)


@DATACLASSES.function("dataclass", "define", "frozen")
def _dataclass(m: Machine, args: Args) -> Value:
    cls = args.get(0)
    if cls is None:
        return Native(_dataclass)
    if isinstance(cls, Class) and cls.node:
        _declare_fields(m, cls)
        cls.members.setdefault("__init__", DATACLASS_CONSTRUCTOR)
    return cls


DATACLASSES.function("field")(lambda m, args: Field(args))


@DATACLASSES.function("replace")
def _replace(m: Machine, args: Args) -> Value:
    old = args.at(0)
    if not isinstance(old, Instance):
        return m.unknown("a copy of an unknown record", sources=tuple(args.values()))
    return old.cls.call(m, Args([], {name: old.attribute(m, name) for name in field_names(m, old.cls)} | args.keywords))


def _record_class(m: Machine, value: Value) -> Class | None:
    cls = value.cls if isinstance(value, Instance) else value
    return cls if isinstance(cls, Class) and cls.lookup(m, "__match_args__") else None


@DATACLASSES.function("is_dataclass")
def _is_dataclass(m: Machine, args: Args) -> Value:
    is_known = not isinstance(args.at(0), (Unknown, Choice))
    return Const(_record_class(m, args.at(0)) is not None) if is_known else m.plain()


@DATACLASSES.function("fields")
def _fields(m: Machine, args: Args) -> Value:
    cls = _record_class(m, args.at(0))
    if cls is None:
        return m.plain()
    described = [m.plain() for _ in field_names(m, cls)]
    for field, name in zip(described, field_names(m, cls), strict=True):
        field.notes["name"] = Const(name)
        field.notes["default"] = field_value(m, cls, name) or m.plain()
    return tuple_of(m, *described)


@DATACLASSES.function("asdict")
def _as_dictionary(m: Machine, args: Args) -> Value:
    record = args.at(0)
    if not isinstance(record, Instance):
        return record
    return Mapping(m, {name: record.attribute(m, name) for name in field_names(m, record.cls)})


def _make_named_tuple(m: Machine, cls: Class, args: Args) -> Value:
    instance = Instance(m, cls)
    _fill(m, instance, args)
    instance.payload = Sequence(m, list(instance.attributes.values()), "tuple")
    return instance


_ROW = Class(
    "namedtuple", [TUPLE], {"_replace": Method(_replace), "_asdict": Method(_as_dictionary)}, _make_named_tuple
)


def named_tuple_class(m: Machine, name: str, fields: list[str]) -> Class:
    names = tuple_of(m, *map(Const, fields))
    return Class(name, [_ROW], {"__match_args__": names, "_fields": names})


def named_tuple(m: Machine, args: Args) -> Value:
    fields = args.at(1, "field_names")
    if isinstance(fields, Const):
        names = str(fields.value).replace(",", " ").split()
    else:
        names = [constant(f.item(m, Const(0)) if isinstance(f, Sequence) else f) for f in items_of(m, fields)]
    if not all(isinstance(name, str) for name in names):
        return m.unknown("a named tuple with unknown fields")
    cls = named_tuple_class(m, str(constant(args.get(0))), names)
    if defaults := args.get(None, "defaults"):
        cls.members.update(zip(reversed(names), reversed(items_of(m, defaults)), strict=False))
    return cls


NAMED_TUPLE = Class("NamedTuple", [_ROW])
NAMED_TUPLE.on_subclass = lambda m, cls: _declare_fields(m, cls) if NAMED_TUPLE is cls.mro[1] else None
NAMED_TUPLE.factory = lambda m, cls, args: _make_named_tuple(m, cls, args) if cls.node else named_tuple(m, args)


def _make_members(m: Machine, cls: Class) -> None:
    """A member of an enum that is also a string or a number is just that value."""
    assert cls.node is not None
    is_scalar = any(base.name in ("str", "int", "StrEnum", "IntEnum") for base in cls.mro)
    names = []
    for statement in cls.node.body:
        if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
            names.append(target.id)
            value = cls.members[target.id].now(m)
            if not (is_scalar and isinstance(value, Const)):
                cls.members[target.id] = Instance(m, cls, {"name": Const(target.id), "value": value})
    cls.members["__members__"] = Mapping(m, {name: cls.members[name] for name in names})


def _member_for(m: Machine, cls: Class, args: Args) -> Value:
    wanted = args.at(0)
    for member in cls.members.values():
        if isinstance(member, Instance) and (member is wanted or member.attributes["value"].key() == wanted.key()):
            return member
    return wanted if isinstance(wanted, Const) else m.plain()


for _name in ("Enum", "IntEnum", "StrEnum", "Flag"):
    ENUM.add(Class(_name, factory=_member_for), _name).on_subclass = _make_members
ENUM.add(Class("EnumMeta"), "EnumMeta", "EnumType")

NAMESPACE = Class("Namespace")


@method(NAMESPACE, "__init__")
def _initialise_namespace(m: Machine, args: Args) -> Value:
    namespace = args.at(0)
    if isinstance(namespace, Instance):
        namespace.attributes.update(args.keywords)
        namespace.open |= args.spread is not None
    return NONE


method(NAMESPACE, "__contains__")(lambda m, args: boolean(m, args.at(0).has_attribute(m, str(constant(args.get(1))))))
