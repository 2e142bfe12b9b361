"""The protocol that every abstract value answers, and the simplest values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any

from gradguard.interpreter.conditions import FALSE, TRUE, Cond

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Site
    from gradguard.interpreter.machine import Machine
    from gradguard.interpreter.objects import Class

# The length that is assumed of anything whose length the code does not show.
LONG = 1000


class Value:
    """Whatever a subclass leaves out is unknown."""

    __slots__ = ()
    type_name = "object"

    def now(self, m: Machine) -> Value:
        """The value as the current path sees it."""
        return self

    def attribute(self, m: Machine, name: str) -> Value:
        return m.unknown(f"an attribute of a {self.type_name}")

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return m.undecided()

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        pass

    def call(self, m: Machine, args: Args) -> Value:
        m.gap("escape", f"it goes into a call of a {self.type_name}", args.values())
        return m.unknown(f"a call of a {self.type_name}")

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        """What reading this class attribute through `receiver` gives."""
        return self

    def item(self, m: Machine, index: Value) -> Value:
        return m.unknown(f"an item of a {self.type_name}")

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        pass

    def delete_attribute(self, m: Machine, name: str) -> None:
        pass

    def delete_item(self, m: Machine, index: Value) -> None:
        pass

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        """A binary operator, by its name in the `operator` module; None leaves it to the other side."""
        return None

    def update(self, m: Machine, operator: str, other: Value) -> Value | None:
        """Augmented assignment in place; None where it rebinds."""
        return None

    def truth(self, m: Machine) -> Cond:
        return TRUE

    def length(self, m: Machine) -> Value:
        return m.plain()

    def contains(self, m: Machine, item: Value) -> Cond:
        return m.undecided()

    def series(self, m: Machine) -> Series:
        return Series(m.assumed_length(), lambda _: m.unknown(f"an item of a {self.type_name}"), assumed=True)

    def as_mapping(self, m: Machine) -> Value | None:
        """What `**` and `dict()` see of it, where that is another value."""
        return None

    def unpacked(self, count: int) -> None:
        """The code shows that it has this many items."""

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        """Run the body of a `with`."""
        body(self)

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return TRUE if cls.name in (self.type_name, "object") or self.type_name in cls.stands_for else FALSE

    def key(self) -> Hashable:
        """What it is as a dictionary key."""
        return self

    def parts(self) -> Iterable[Value]:
        """The values that it holds."""
        return ()

    def stand_in(self, m: Machine) -> Value:
        """Another of its kind, from a pass of the loop that was not run."""
        return self


class Args:
    __slots__ = ("keywords", "positional", "spread")

    def __init__(self, positional: list[Value], keywords: dict[str, Value] | None = None) -> None:
        self.positional = positional
        self.keywords = keywords if keywords is not None else {}
        self.spread: Value | None = None  # a `*` or `**` argument whose contents are not known

    def get(self, position: int | None, name: str | None = None) -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name) if name else None

    def at(self, position: int | None, name: str | None = None, default: Value | None = None) -> Value:
        return self.get(position, name) or default or NONE

    def after(self, count: int) -> Args:
        return self._with(self.positional[count:])

    def behind(self, first: Value) -> Args:
        return self._with([first, *self.positional])

    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), *([self.spread] if self.spread else ())]

    def _with(self, positional: list[Value]) -> Args:
        args = Args(positional, self.keywords)
        args.spread = self.spread
        return args


class Series:
    """What a loop sees of a value."""

    __slots__ = ("assumed", "at", "length", "marks", "present", "push")

    def __init__(
        self,
        length: int,
        at: Callable[[int], Value],
        marks: list[int] | None = None,
        present: Callable[[int], Cond] | None = None,
        assumed: bool = False,
    ) -> None:
        self.length, self.at, self.present = length, at, present
        self.marks = marks  # the indices worth a pass; None lets the loop pick
        self.assumed = assumed  # the length is our pick
        # A generator runs between the loop's passes, so it drives them itself.
        self.push: Callable[[Callable[[Value], None]], None] | None = None


class Const(Value):
    """None, a bool, a number, a string."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def type_name(self) -> str:  # type: ignore[override]
        return type(self.value).__name__

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.constant_attribute(m, self, name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return int(hasattr(self.value, name))

    def item(self, m: Machine, index: Value) -> Value:
        at = index.constant() if isinstance(index, Slice) else index.value if isinstance(index, Const) else None
        if isinstance(self.value, str) and (isinstance(at, slice) or at in range(-len(self.value), len(self.value))):
            return Const(self.value[at if isinstance(at, slice) else int(at or 0)])
        return m.plain()

    def truth(self, m: Machine) -> Cond:
        return TRUE if self.value else FALSE

    def length(self, m: Machine) -> Value:
        return Const(len(self.value)) if isinstance(self.value, str) else m.plain()

    def contains(self, m: Machine, item: Value) -> Cond:
        if isinstance(self.value, str) and isinstance(item, Const) and isinstance(item.value, str):
            return int(item.value in self.value)
        return m.undecided()

    def series(self, m: Machine) -> Series:
        text = self.value if isinstance(self.value, str) else ""
        return Series(len(text), lambda index: Const(text[index]))

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return TRUE if isinstance(self.value, bool) and cls.name == "int" else super().instance_of(m, cls)

    def key(self) -> Hashable:
        return self.value  # type: ignore[no-any-return]


class Flag(Const):
    """A literal `True` that remembers where it was written."""

    __slots__ = ("site",)

    def __init__(self, site: Site) -> None:
        self.value, self.site = True, site


class Option(Const):
    """A constant that a command line or a configuration gave, and that another launch could change."""

    __slots__ = ("name",)

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name


class Slice(Value):
    __slots__ = ("bounds",)
    type_name = "slice"

    def __init__(self, start: Value, stop: Value, step: Value) -> None:
        self.bounds = (start, stop, step)

    def constant(self) -> slice | None:
        bounds = [bound.value for bound in self.bounds if isinstance(bound, Const)]
        if len(bounds) == 3 and bounds[2] != 0 and all(b is None or isinstance(b, int) for b in bounds):
            return slice(*bounds)
        return None


NativeCode = Callable[["Machine", Args], Value]


class Native(Value):
    """A function that a model implements."""

    __slots__ = ("code", "members")
    type_name = "function"

    def __init__(self, code: NativeCode, members: dict[str, Value] | None = None) -> None:
        self.code, self.members = code, members

    def call(self, m: Machine, args: Args) -> Value:
        return self.code(m, args)

    def attribute(self, m: Machine, name: str) -> Value:
        return (self.members or {}).get(name) or super().attribute(m, name)


class Method(Native):
    """A native function that takes its receiver first."""

    __slots__ = ()

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return Bound(self, receiver)


class Bound(Value):
    __slots__ = ("function", "receiver")
    type_name = "function"

    def __init__(self, function: Value, receiver: Value) -> None:
        self.function, self.receiver = function, receiver

    def call(self, m: Machine, args: Args) -> Value:
        return self.function.call(m, args.behind(self.receiver))

    def attribute(self, m: Machine, name: str) -> Value:
        return self.receiver if name == "__self__" else self.function.attribute(m, name)


class Lazy(Value):
    """A binding that is worked out when it is first read."""

    __slots__ = ("_make", "_value")

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make: Callable[[], Value] | None = make
        self._value: Value | None = None

    def now(self, m: Machine) -> Value:
        if self._make is not None:
            make, self._make = self._make, None
            self._value = m.isolated(make)
        return self._value.now(m) if self._value else m.unknown("a cycle of definitions")


NONE, YES, NO = Const(None), Const(True), Const(False)
# Stands where an attribute or a key is not set on some paths.
MISSING = Value()


def constant(value: Value | None, default: Any = None) -> Any:
    return value.value if isinstance(value, Const) else default


def integer(value: Value | None) -> int | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, int) else None


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Const) and value.value is None)
