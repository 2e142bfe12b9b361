"""The builtins that ask about objects, convert them, or build classes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from gradguard.interpreter.choices import Choice, boolean, either_value
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.expressions import note_pick
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module
from gradguard.interpreter.objects import Class, Instance, Super, Wrapped, set_named
from gradguard.interpreter.operators import binary, unary
from gradguard.interpreter.scopes import read_name
from gradguard.interpreter.sequences import Sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Method, Slice, Value, constant
from gradguard.libraries.python.containers import DICT, LIST, SET, TUPLE
from gradguard.libraries.python.iteration import BUILTINS
from gradguard.libraries.shelves import do_nothing, foreign, plain_result

_SET_ATTRIBUTE = Method(lambda m, args: set_named(m, args.at(0), args.at(1), args.at(2), hooked=False))
OBJECT = Class("object", members={"__setattr__": _SET_ATTRIBUTE})


def _scalar_class(convert: Callable[[Any], object]) -> Class:
    def make(m: Machine, cls: Class, args: Args) -> Value:
        value = args.at(0, default=Const(0))
        if convert is bool:
            return boolean(m, value.truth(m))
        if isinstance(value, Choice):
            return value.each(m, lambda option: make(m, cls, Args([option])))
        if isinstance(value, Const) and len(args.positional) < 2:
            try:
                return value if type(value.value) is convert else Const(convert(value.value))
            except (TypeError, ValueError, OverflowError):
                return m.plain()
        if convert is float and value.type_name == "Tensor":
            return value.attribute(m, "item").call(m, Args([]))
        if convert is float and isinstance(value, Unknown) and value.plain:
            return unary(m, "pos", value)
        if isinstance(value, Unknown) and not value.sources:
            return value if convert is int and value.plain else value.derived(m, convert)
        return m.libraries.unknown_call(m, foreign(), args) and m.plain()

    return Class(convert.__name__, factory=make)


def _type_of(m: Machine, cls: Class, args: Args) -> Value:
    value = args.at(0)
    if isinstance(value, Choice):
        return value.each(m, lambda option: _type_of(m, cls, Args([option])), skip_none=False)
    if len(args.positional) != 1:
        return m.unknown("a class made by `type`")
    if isinstance(value, Instance):
        return value.cls
    if isinstance(value, Unknown):
        return value.part("__class__")
    return BUILTINS.members.get(value.type_name) or value.attribute(m, "__class__")


BUILTINS.members.update({convert.__name__: _scalar_class(convert) for convert in (int, float, str, bool)})
BUILTINS.members.update(list=LIST, tuple=TUPLE, set=SET, frozenset=SET, dict=DICT, object=OBJECT)
BUILTINS.add(Class("type", factory=_type_of), "type")
BUILTINS.add(Const(...), "Ellipsis")
BUILTINS.function("print", "help")(lambda m, args: m.libraries.unknown_call(m, foreign(), args) and NONE)
BUILTINS.function("repr", "hash", "format", "chr", "ord", "bin", "hex", "input", "complex")(plain_result)
BUILTINS.function("id")(lambda m, args: m.phase(args.at(0).now(m)).derived(m, "id"))
BUILTINS.function("bytes", "bytearray")(lambda m, args: foreign())
BUILTINS.function("breakpoint", "delattr")(do_nothing)
BUILTINS.function("len")(lambda m, args: args.at(0).length(m))
BUILTINS.function("pow")(lambda m, args: binary(m, "pow", args.at(0), args.at(1)))
BUILTINS.function("setattr")(lambda m, args: set_named(m, args.at(0), args.at(1), args.at(2)))
BUILTINS.function("divmod")(lambda m, a: tuple_of(m, *(binary(m, o, a.at(0), a.at(1)) for o in ("floordiv", "mod"))))
for _kind in ("staticmethod", "classmethod", "property"):
    BUILTINS.function(_kind)(lambda m, args, kind=_kind: Wrapped(kind, args.at(0, "fget"), args.get(1, "fset")))  # type: ignore[misc]


def _make_slice(m: Machine, cls: Class, args: Args) -> Value:
    return Slice(NONE, args.at(0), NONE) if len(args.positional) < 2 else Slice(args.at(0), args.at(1), args.at(2))


BUILTINS.add(Class("slice", factory=_make_slice), "slice")


@BUILTINS.function("exit", "quit")
def leave(m: Machine, args: Args) -> Value:
    m.halt()
    return NONE


@BUILTINS.function("dir")
def _names(m: Machine, args: Args) -> Value:
    """Without the names that `object` and modelled bases add."""
    value = args.at(0)
    cls = value.cls if isinstance(value, Instance) else value
    if isinstance(value, Module):
        names = [str(name) for name in value.namespace(m).slots]
    elif isinstance(cls, Class) and cls.node and not cls.open:
        names = [*getattr(value, "attributes", ()), *(name for base in cls.mro if base.node for name in base.members)]
    else:
        return m.plain()
    return Sequence(m, [Const(name) for name in sorted(set(names)) if name.isidentifier()])


@BUILTINS.function("abs")
def _absolute(m: Machine, args: Args) -> Value:
    return unary(m, "abs", args.at(0))


@BUILTINS.function("round")
def _round(m: Machine, args: Args) -> Value:
    number = constant(args.get(0))
    finite = isinstance(number, (int, float)) and abs(number) < 1e15
    return Const(round(number)) if finite and len(args.positional) == 1 else m.plain()


@BUILTINS.function("super")
def _super(m: Machine, args: Args) -> Value:
    function = m.frame.function
    if isinstance(named := args.get(0), Class):
        return Super(named, args.at(1))
    if function is None or function.owner is None or not (parameters := function.parameters()):
        return m.unknown("`super` outside a method")
    return Super(function.owner, read_name(m, parameters[0][0].arg))


def _against_classes(m: Machine, classes: Value, test: Callable[[Class], Cond], otherwise: Callable[[], Cond]) -> Cond:
    if isinstance(classes, Choice):
        return classes.holds(m, lambda option: _against_classes(m, option, test, otherwise))
    if isinstance(classes, Sequence):
        result = FALSE
        for cls in classes.items:
            result = m.logic.either(result, _against_classes(m, cls.now(m), test, otherwise))
        return result
    return test(classes) if isinstance(classes, Class) else otherwise()


@BUILTINS.function("isinstance")
def _is_instance(m: Machine, args: Args) -> Value:
    value = args.at(0)

    def of_unknown_class(option: Value) -> Cond:
        if isinstance(option, Choice):
            return option.holds(m, of_unknown_class)
        if isinstance(option, Unknown):
            return option.fact(m, ("isinstance", getattr(args.at(1), "label", "")))
        return m.undecided() if isinstance(option, Instance) and option.cls.open else FALSE

    return boolean(
        m, _against_classes(m, args.at(1), lambda cls: value.instance_of(m, cls), lambda: of_unknown_class(value))
    )


@BUILTINS.function("issubclass")
def _is_subclass(m: Machine, args: Args) -> Value:
    cls = args.at(0)
    if not isinstance(cls, Class):
        return boolean(m, m.undecided())
    return boolean(m, _against_classes(m, args.at(1), lambda base: int(base in cls.mro), m.undecided))


@BUILTINS.function("callable")
def _is_callable(m: Machine, args: Args) -> Value:
    def test(value: Value) -> Cond:
        if isinstance(value, Unknown):
            return value.fact(m, "callable")
        return (
            value.has_attribute(m, "__call__")
            if isinstance(value, Instance)
            else int(value.type_name in ("function", "type"))
        )

    value = args.at(0)
    return boolean(m, value.holds(m, test) if isinstance(value, Choice) else test(value))


@BUILTINS.function("hasattr")
def _has_attribute(m: Machine, args: Args) -> Value:
    name = constant(args.get(1))
    return boolean(m, args.at(0).has_attribute(m, name) if isinstance(name, str) else m.undecided())


_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.ImportFrom)


@BUILTINS.function("getattr")
def get_attribute(m: Machine, args: Args) -> Value:
    owner, name, default = args.at(0), args.at(1), args.get(2)
    if isinstance(name, Choice):
        return name.each(m, lambda option: get_attribute(m, Args([owner, option, *args.positional[2:]])))
    if not isinstance(name, Const) or not isinstance(name.value, str):
        stored = name.notes.get(("of", owner)) if isinstance(name, Unknown) else None
        return stored or m.unknown("an attribute chosen by an unknown name")
    if owner.type_name == "module":
        binders = owner.outline.binders if isinstance(owner, Module) and owner.outline.origin == "project" else {}
        note_pick(m, name, names=(it for it in binders if isinstance(binders[it][-1][1], _DEFINITIONS)))
    if default is None:
        return owner.attribute(m, name.value).now(m)
    present = (
        TRUE if isinstance(owner, Unknown) and not isinstance(default, Const) else owner.has_attribute(m, name.value)
    )
    if not m.logic.both(present, m.path):
        return default
    return either_value(m, present, owner.attribute(m, name.value).now(m), default)


def builtin(m: Machine, name: str) -> Value | None:
    known = BUILTINS.members.get(name)
    is_plain = (
        name.endswith(("Error", "Exception", "Warning", "Interrupt", "Iteration", "__")) or name == "NotImplemented"
    )
    return known or (foreign(name) if is_plain else None)
