"""Classes and their instances."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import Choice, either_value, options_of, present_part
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.functions import Function
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.sequences import Sequence, entries_of
from gradguard.interpreter.unknowns import Unknown, count
from gradguard.interpreter.values import LONG, MISSING, NONE, Args, Bound, Const, Native, Series, Value

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Frame, Site
    from gradguard.interpreter.machine import Machine

# A modelled container's method that gives an item for an attribute's name, or None.
ITEM_AS_ATTRIBUTE = "<item as attribute>"
# Told the name, the old value or None, and the new one, for an attribute that may also be an item.
ATTRIBUTE_SET = "<attribute set>"
Factory = Callable[["Machine", "Class", Args], Value]


class Class(Value):
    """A class of the user's, or, with no `node`, one that a library models and all runs share."""

    type_name = "type"

    def __init__(
        self,
        name: str,
        bases: list[Class] | None = None,
        members: dict[str, Value] | None = None,
        factory: Factory | None = None,
    ) -> None:
        self.name, self.members = name, members if members is not None else {}
        self.bases = bases or []
        self.mro: list[Class] = [self, *_linearise(self.bases)]
        self.factory = factory  # makes the value in place of the usual construction
        self.open: bool = any(base.open for base in self.mro[1:]) if bases else False  # some base is unknown
        self.node: ast.ClassDef | None = None
        self.scope: Frame | None = None
        self.stands_for: frozenset[str] = frozenset()  # the types that an abstract base class accepts
        self.on_subclass: Callable[[Machine, Class], None] | None = None
        self.setter_hook: Function | None = None  # a `__setattr__` of the user's
        # From a library that has no gradients. It answers for the attributes that the class does not define.
        self.foreign_base: Unknown | None = next(filter(None, (base.foreign_base for base in self.bases)), None)
        self.subclasses: list[Class] = []
        self.meta: Class | None = None  # a metaclass of the user's
        self.making: Class | None = None  # of a metaclass: the class that its `__new__` is called for

    def lookup(self, m: Machine, name: str, after: Class | None = None) -> Value | None:
        for cls in self.mro[self.mro.index(after) + 1 :] if after in self.mro and after else self.mro:
            member = cls.members.get(name)
            if member is not None:
                return member.now(m)
        return None

    def attribute(self, m: Machine, name: str) -> Value:
        member = self.lookup(m, name)
        if member is not None:
            return member.bind(m, self, self) if isinstance(member, Wrapped) and member.kind != "property" else member
        if name in ("__name__", "__qualname__"):
            return Const(self.name)
        if self.meta and (member := self.meta.lookup(m, name)):
            return member.bind(m, self, self.meta)
        if special := self._special_attribute(m, name):
            return special
        unknown = m.unknown("an attribute that the class does not define")
        unknown.label = name
        return unknown

    def _special_attribute(self, m: Machine, name: str) -> Value | None:
        if name == "__new__":
            return Native(_allocate)
        if name == "__init__":
            return Native(lambda m, args: NONE)
        if name == "__subclasses__":
            return Native(self._known_subclasses)
        if name in ("__bases__", "__mro__"):
            return Sequence(m, [*(self.bases if name == "__bases__" else self.mro)], "tuple")
        if name == "__dict__" and self.node:
            return Mapping(m, dict(self.members))
        return Const(self.scope.module.name) if name == "__module__" and self.scope else None

    def _known_subclasses(self, m: Machine, args: Args) -> Value:
        m.register(self.name)
        return Sequence(m, [*self.subclasses])

    def _of_metaclass(self, m: Machine, name: str, args: Args) -> Value | None:
        method = self.meta.lookup(m, name) if self.meta else None
        return method.call(m, args.behind(self)) if isinstance(method, Function) else None

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if self.lookup(m, name) else m.undecided() if self.open or not self.node else FALSE

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        if self.node:
            self.members[name] = m.stored(value, self.lookup(m, name), TRUE)

    def item(self, m: Machine, index: Value) -> Value:
        members = self.members.get("__members__")
        if members:
            return members.item(m, index)  # an enum's member
        return self._of_metaclass(m, "__getitem__", Args([index])) or self  # or a generic alias

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return int("__members__" in self.members) if cls.name == "EnumMeta" else super().instance_of(m, cls)

    def series(self, m: Machine) -> Series:
        members = self.members.get("__members__")
        return members.attribute(m, "values").call(m, Args([])).series(m) if members else super().series(m)

    def call(self, m: Machine, args: Args) -> Value:
        made = self._of_metaclass(m, "__call__", args) if self.meta else None
        return self.instantiate(m, args) if made is None or isinstance(made, Unknown) else made

    def instantiate(self, m: Machine, args: Args) -> Value:
        for cls in self.mro:
            if cls.factory:
                return cls.factory(m, self, args)
        allocator = self.lookup(m, "__new__")
        allocator = allocator.function if isinstance(allocator, Wrapped) else allocator
        made = allocator.call(m, args.behind(self)) if isinstance(allocator, Function) else None
        if made is None or isinstance(made, Unknown):
            return self.construct(m, args)
        for cond, option in options_of(made):
            if isinstance(option, Instance) and self in option.cls.mro:
                with m.under(cond):
                    if initialiser := option.cls.lookup(m, "__init__"):
                        initialiser.bind(m, option, option.cls).call(m, args)
        return made

    def construct(self, m: Machine, args: Args, payload: Value | None = None) -> Instance:
        instance = Instance(m, self)
        instance.payload = payload
        if initialiser := self.lookup(m, "__init__"):
            initialiser.bind(m, instance, self).call(m, args)
        return instance


def _allocate(m: Machine, args: Args) -> Value:
    """`object.__new__`, and `type.__new__` within a metaclass."""
    cls, namespace = args.at(0), args.at(3)
    if not isinstance(cls, Class):
        return m.unknown("an instance of a class that is not known")
    if cls.making is None:
        return Instance(m, cls)
    if isinstance(namespace, Mapping):
        cls.making.members.update({name: held for name, (_, held) in namespace.slots.items() if isinstance(name, str)})
    return cls.making


class Instance(Value):
    __slots__ = ("attributes", "born", "cls", "open", "payload", "site")

    def __init__(self, m: Machine, cls: Class, attributes: dict[str, Value] | None = None) -> None:
        self.cls, self.born = cls, m.path
        self.site: Site = m.here()
        self.attributes = attributes if attributes is not None else {}
        self.open = cls.open  # it may have attributes that were never seen being set
        self.payload: Value | None = None  # the list or dictionary that it also is

    def find(self, m: Machine, name: str) -> Value | None:
        """An attribute that it is known to have on some path."""
        own = self.attributes.get(name)
        cond, value = (FALSE, MISSING) if own is None else present_part(m, own)
        if cond == TRUE:
            return value
        member = self.cls.lookup(m, name)
        if member is None:
            return value if cond else None
        return either_value(m, cond, value, member.bind(m, self, self.cls)).now(m)

    def special(self, m: Machine, name: str, *arguments: Value) -> Value | None:
        """Call a method of the class, if it has one."""
        method = self.cls.lookup(m, name)
        return method.bind(m, self, self.cls).call(m, Args(list(arguments))) if method else None

    def attribute(self, m: Machine, name: str) -> Value:
        value = self.find(m, name)
        if value is not None:
            return value
        if name == "__class__":
            return self.cls
        if name == "__dict__":
            return Attributes(self)
        if (shared := self.attributes.get("__dict__")) and shared.contains(m, Const(name)):
            return shared.item(m, Const(name))
        if (
            self.payload is not None
            and (value := self.special(m, ITEM_AS_ATTRIBUTE, Const(name)))
            and value is not NONE
        ):
            return value
        if value := self.special(m, "__getattr__", Const(name)):
            return value
        if self.cls.foreign_base and not self.open and not self.cls.lookup(m, "forward"):
            return self.cls.foreign_base.part(name, name)
        if not self.open and m.throw("AttributeError", by_name=True):
            return NONE
        unknown = m.unknown("an attribute that was not seen being set")
        unknown.owner, unknown.label = self, name
        if self.open:
            self.attributes[name] = unknown
        return unknown

    def has_attribute(self, m: Machine, name: str) -> Cond:
        if self.cls.lookup(m, name):
            return TRUE
        if name in self.attributes:
            return present_part(m, self.attributes[name])[0]
        if shared := self.attributes.get("__dict__"):
            return shared.contains(m, Const(name))
        dynamic = self.open or self.cls.lookup(m, "__getattr__")
        return m.phase(self).has_attribute(m, name) if dynamic else FALSE

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        hook = self.cls.setter_hook
        if hook is None or hook.active:
            self.store(m, name, value)
        else:
            hook.call(m, Args([self, Const(name), value]))

    def store(self, m: Machine, name: str, value: Value) -> None:
        """`object.__setattr__`."""
        if shared := self.attributes.get("__dict__"):  # after `self.__dict__ = self`, attributes are items
            shared.set_item(m, Const(name), value)
            return
        old = self.attributes.get(name)
        if old is None:
            member = self.cls.lookup(m, name)
            if isinstance(member, Wrapped) and member.kind == "property":
                if member.setter:
                    member.setter.call(m, Args([self, value]))
                return
        elif m.milestones and not isinstance(old, Const):
            m.libraries.note_replaced(m, old)
        self.attributes[name] = m.stored(value, old or MISSING, self.born)
        if self.payload is not None:
            self.special(m, ATTRIBUTE_SET, Const(name), old or NONE, value)

    def call(self, m: Machine, args: Args) -> Value:
        method = self.cls.lookup(m, "__call__")
        if method is None:
            return (m.libraries.attribute(m, self, "__call__") or self.attribute(m, "__call__")).call(m, args)
        return method.bind(m, self, self.cls).call(m, args)

    def item(self, m: Machine, index: Value) -> Value:
        return self.special(m, "__getitem__", index) or m.phase(self, plain=False).item(m, index)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        self.special(m, "__setitem__", index, value)

    def delete_attribute(self, m: Machine, name: str) -> None:
        self.set_attribute(m, name, MISSING)

    def delete_item(self, m: Machine, index: Value) -> None:
        self.special(m, "__delitem__", index)

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        return self.special(m, f"__r{operator}__" if reflected else f"__{operator}__", other)

    def update(self, m: Machine, operator: str, other: Value) -> Value | None:
        return self.special(m, f"__i{operator}__", other)

    def truth(self, m: Machine) -> Cond:
        answer = self.special(m, "__bool__") or self.special(m, "__len__")
        return answer.truth(m) if answer else TRUE

    def length(self, m: Machine) -> Value:
        return self.special(m, "__len__") or m.phase(self).length(m)

    def contains(self, m: Machine, item: Value) -> Cond:
        answer = self.special(m, "__contains__", item)
        return answer.truth(m) if answer else m.undecided()

    def series(self, m: Machine) -> Series:
        iterator = self.special(m, "__iter__")
        if iterator is not None and not isinstance(iterator, Instance):
            return iterator.series(m)
        source = iterator or self
        if source.cls.lookup(m, "__next__"):
            return Series(LONG, lambda _: source.special(m, "__next__") or NONE, assumed=True)
        if iterator is None and self.cls.lookup(m, "__getitem__"):
            length = m.expected_length or count(m, self.length(m))
            return Series(length, lambda index: self.item(m, Const(index)), assumed=length == LONG)
        return source.series(m) if source is not self and source.cls is not self.cls else super().series(m)

    def as_mapping(self, m: Machine) -> Value | None:
        if self.payload is not None or not isinstance(self.cls.lookup(m, "keys"), Function):
            return self.payload
        made, keys = Mapping(m), self.special(m, "keys") or NONE
        if isinstance(keys, Unknown):
            return keys
        for key, cond, _ in entries_of(m, keys.series(m)):
            made.set_item(m, key, either_value(m, cond, self.item(m, key), MISSING))
        return made

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        body(self.special(m, "__enter__") or self)
        self.special(m, "__exit__", NONE, NONE, NONE)

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        if cls in self.cls.mro or cls.name == "object":
            return TRUE
        if self.payload is not None and self.cls.lookup(m, "keys" if self.payload.type_name == "dict" else "index"):
            return self.payload.instance_of(m, cls)
        known = m.libraries.instance_of(m, self, cls) if self.cls.open else FALSE
        return m.phase(self).fact(m, cls) if known is None else known

    def parts(self) -> Iterable[Value]:
        return [*self.attributes.values(), *([self.payload] if self.payload else ())]

    def stand_in(self, m: Machine) -> Value:
        if self.cls.lookup(m, "__call__"):
            return self
        return m.unknown("an item from a pass that was skipped")


class Attributes(Value):
    """An instance's `__dict__`."""

    __slots__ = ("instance",)
    type_name = "dict"

    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    def item(self, m: Machine, index: Value) -> Value:
        return self.instance.attribute(m, index.value) if isinstance(index, Const) else super().item(m, index)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if isinstance(index, Const) and isinstance(index.value, str):
            self.instance.store(m, index.value, value)
        else:
            self.instance.open = True

    def contains(self, m: Machine, item: Value) -> Cond:
        held = self.instance.attributes.get(item.value) if isinstance(item, Const) else None
        if held is not None:
            return present_part(m, held)[0]
        # A modelled base class keeps private attributes that are not modelled.
        return m.phase(self.instance).contains(m, item)

    def as_mapping(self, m: Machine) -> Mapping:
        made = Mapping(m, {name: value for name, value in self.instance.attributes.items() if name[:1] != "<"})
        made.rest = m.phase(self.instance) if self.instance.cls.open else None
        return made

    def series(self, m: Machine) -> Series:
        return self.as_mapping(m).series(m)

    def length(self, m: Machine) -> Value:
        return self.as_mapping(m).length(m)

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.builtin_attribute(m, self, name)


class Wrapped(Value):
    """A staticmethod, a classmethod or a property."""

    __slots__ = ("function", "kind", "setter")

    def __init__(self, kind: str, function: Value, setter: Value | None = None) -> None:
        self.kind, self.function, self.setter = kind, function, setter

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        if self.kind == "staticmethod":
            return self.function
        if self.kind == "classmethod":
            return Bound(self.function, owner)
        value = self.function.call(m, Args([receiver]))
        if self.kind == "cached_property" and isinstance(self.function, Function):
            receiver.set_attribute(m, self.function.name, value)
        return value

    def call(self, m: Machine, args: Args) -> Value:
        return self.function.call(m, args)

    def attribute(self, m: Machine, name: str) -> Value:
        if name == "setter":
            return Native(lambda m, args: Wrapped(self.kind, self.function, args.at(0)))
        return self.function if name in ("fget", "__func__") else Native(lambda m, args: self)


class Super(Value):
    __slots__ = ("after", "receiver")

    def __init__(self, after: Class, receiver: Value) -> None:
        self.after, self.receiver = after, receiver

    def attribute(self, m: Machine, name: str) -> Value:
        receiver = self.receiver
        if isinstance(receiver, Choice):
            return receiver.each(m, lambda option: Super(self.after, option).attribute(m, name))
        cls = (
            receiver.cls if isinstance(receiver, Instance) else receiver if isinstance(receiver, Class) else self.after
        )
        if cls.meta and self.after in cls.meta.mro:
            cls = cls.meta
        if member := cls.lookup(m, name, after=self.after):
            return member if name == "__new__" else member.bind(m, receiver, cls)
        if name == "__setattr__":
            return Native(lambda m, args: set_named(m, receiver, args.at(0), args.at(1), hooked=False))
        if name == "__new__":
            return Native(_allocate)
        if name == "__call__" and isinstance(receiver, Class):
            return Native(receiver.instantiate)
        if name in ("__init__", "__init_subclass__", "__post_init__"):
            return Native(lambda m, args: NONE)
        unknown = m.unknown("a method of an unknown base class")
        unknown.label = name
        return unknown


def set_named(m: Machine, target: Value, name: Value, value: Value, hooked: bool = True) -> Value:
    """`setattr`; without `hooked`, `object.__setattr__`."""
    if isinstance(name, Const) and isinstance(name.value, str):
        m.note_binding(None, value)
        (target.store if isinstance(target, Instance) and not hooked else target.set_attribute)(m, name.value, value)
    elif isinstance(target, Instance):
        target.open = True
        if isinstance(name, Unknown):
            target.attributes[f"<{len(target.attributes)}>"] = name.notes["of", target] = value
    return NONE


def _linearise(bases: list[Class]) -> list[Class]:
    """Depth first, each class at its last place: C3's order for every ordinary hierarchy."""
    chain = [cls for base in bases for cls in base.mro]
    return list(reversed(dict.fromkeys(reversed(chain))))
