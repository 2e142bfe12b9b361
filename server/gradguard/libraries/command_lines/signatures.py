"""Parameters from annotations: a function's arguments or a dataclass's fields."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gradguard.interpreter.frames import Frame
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import NO, NONE, YES, Args, Bound, Const, Value, constant
from gradguard.libraries.command_lines.grammar import Parameter
from gradguard.libraries.configuration.yacs import decoded
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.inspection import function_of
from gradguard.libraries.python.paths import PATH
from gradguard.libraries.python.records import DATACLASS_CONSTRUCTOR, Field, field_names, field_value

_LISTS = ("list", "List", "Sequence", "tuple", "Tuple", "set", "Set")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "on"), ("false", "f", "no", "n", "0", "off")


class Slot(NamedTuple):
    """An argument or a field."""

    name: str
    annotation: ast.expr | None
    scope: Frame
    default: Value | None
    metadata: Value | None = None

    @property
    def spelled(self) -> str:
        return ast.unparse(self.annotation) if self.annotation else ""

    def types(self) -> list[ast.expr]:
        """What the annotation allows, with `Optional`, unions and `Annotated` opened."""
        return list(_opened(self.annotation)) if self.annotation else []

    def classes(self, m: Machine) -> list[Class]:
        named = (kind for kind in self.types() if isinstance(kind, (ast.Name, ast.Attribute)))
        return [cls for kind in named if isinstance(cls := m.evaluate_in(self.scope, kind), Class)]


def _opened(annotation: ast.expr) -> Iterator[ast.expr]:
    if isinstance(annotation, ast.Constant):
        with suppress(SyntaxError, ValueError):
            if isinstance(annotation.value, str):
                yield from _opened(ast.parse(annotation.value, mode="eval").body)
    elif isinstance(annotation, ast.BinOp):
        yield from (*_opened(annotation.left), *_opened(annotation.right))
    elif isinstance(annotation, ast.Subscript) and label_of(annotation) in ("Optional", "Union", "Annotated"):
        for inner in subscripts(annotation)[: 1 if label_of(annotation) == "Annotated" else None]:
            yield from _opened(inner)
    else:
        yield annotation


def subscripts(annotation: ast.expr) -> list[ast.expr]:
    inner = annotation.slice if isinstance(annotation, ast.Subscript) else ast.Tuple([], ast.Load())
    return inner.elts if isinstance(inner, ast.Tuple) else [inner]


def slots_of(m: Machine, target: Value) -> list[Slot]:
    if isinstance(target, Class) and target.lookup(m, "__init__") is DATACLASS_CONSTRUCTOR:
        return list(_fields(m, target))
    function = function_of(m, target)
    if function is None:
        return []
    return [
        Slot(argument.arg, argument.annotation, function.scope, function.default(m, default) if default else None)
        for argument, default in function.parameters()[isinstance(target, (Class, Bound)) :]
    ]


def _fields(m: Machine, cls: Class) -> Iterator[Slot]:
    written = {
        statement.target.id: (statement.annotation, base.scope.parent or base.scope)
        for base in reversed(cls.mro)
        if base.node and base.scope
        for statement in base.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    }
    for name in field_names(m, cls):
        declared = cls.lookup(m, name)
        if name in written and not (isinstance(declared, Field) and not declared.in_constructor):
            yield Slot(name, *written[name], field_value(m, cls, name), getattr(declared, "metadata", None))


def spellings(name: str, start: str = "--") -> tuple[str, ...]:
    return tuple(dict.fromkeys((start + name, start + name.replace("_", "-"))))


def to_truth(m: Machine, word: Value) -> Value:
    text = (text_of(word) or "").lower()
    return YES if text in _TRUE else NO if text in _FALSE else word


def to_literal(m: Machine, word: Value) -> Value:
    return to_value(m, decoded(word.value)) if isinstance(word, Const) else word


def parameter_for(m: Machine, slot: Slot, flags: tuple[str, ...]) -> Parameter:
    """A truth value is given no switches: each library spells those in its own way."""
    parameter = Parameter(slot.name, flags, default=slot.default or NONE, required=slot.default is None)
    kinds = slot.types()
    if listed := next((kind for kind in kinds if label_of(kind) in _LISTS), None):
        parameter.count, kinds = "+", [kind for inner in subscripts(listed) for kind in _opened(inner)]
    names = [label_of(kind) for kind in kinds] or [slot.default.type_name if slot.default else ""]
    for kind in (kind for kind in kinds if label_of(kind) == "Literal"):
        parameter.choices += [m.evaluate_in(slot.scope, choice) for choice in subscripts(kind)]
        names += [choice.type_name for choice in parameter.choices]
    members = next(filter(None, (cls.members.get("__members__") for cls in slot.classes(m))), None)
    if members is not None:
        _take_members(m, parameter, members)
    elif "bool" in names and "str" not in names:
        parameter.convert = to_truth
    elif "Path" in names:
        parameter.convert = lambda m, word: PATH.call(m, Args([word]))
    elif names[0] == "float":
        parameter.convert = lambda m, word: (m.libraries.builtin(m, "float") or NONE).call(m, Args([word]))
    elif "str" not in names:
        parameter.convert = to_literal
    return parameter


def _take_members(m: Machine, parameter: Parameter, members: Value) -> None:
    """An enum's member is asked for by its name or by its value."""
    by_word = {}
    for name in (str(constant(key)) for key in members.attribute(m, "keys").call(m, Args([])).parts()):
        member = by_word[name] = members.item(m, Const(name))
        by_word[str(constant(member.attribute(m, "value"), name))] = member
    parameter.convert = lambda m, word: by_word.get(text_of(word) or "", word)
    parameter.choices = [*map(Const, {member: word for word, member in by_word.items()}.values()), m.plain()]


def switched(parameter: Parameter, on: tuple[str, ...], off: tuple[str, ...], takes_value: bool = False) -> None:
    if parameter.convert is to_truth and not parameter.is_list:
        parameter.switches = dict.fromkeys(on, YES) | dict.fromkeys(off, NO)
        parameter.flags, parameter.count = on + off, "?" if takes_value else 0
