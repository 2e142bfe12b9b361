"""What jedi infers of a parameter's type, and of who calls or overrides a method.

The trees and the index of imports pick the places worth asking about, so most questions never load jedi.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from gradguard.interpreter.modules import Location
from gradguard.interpreter.outline import FunctionNode
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import table
from gradguard.limits import LIMITS
from gradguard.project.imports import ImportIndex
from gradguard.project.survey import Survey, Unit
from gradguard.source.discovery import import_root

if TYPE_CHECKING:
    from gradguard.source.inference import Inference, Inferred

Definition = tuple[Survey, Unit]

_NUMBERS = frozenset({"int", "float", "bool"})
_PLAIN = _NUMBERS | {"str", "ndarray"}
_COLLECTIONS = frozenset({"list", "tuple", "dict"})
# jedi infers these from their last character.
_INFERABLE = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.Dict, ast.ListComp, ast.DictComp)


class Type(NamedTuple):
    """A "definition" is the class or function itself. One that has no path is a layer of `torch.nn`."""

    kind: Literal["plain", "collection", "instance", "definition"]
    name: str
    path: Path | None = None


class Types(NamedTuple):
    options: tuple[Type, ...] = ()
    is_complete: bool = False  # it is declared, or every call in view gives one of these


class Caller(NamedTuple):
    survey: Survey
    unit: Unit
    receiver: str  # "self", a parameter of the unit or of its constructor, or empty


class Evidence:
    """For one state of the files."""

    def __init__(self, index: ImportIndex) -> None:
        self._index, self._files = index, index.files
        self._inference: Inference | None = None
        self.searched: set[Path] = set()

    def close(self) -> None:
        if self._inference:
            self._inference.close()

    def types_of(self, survey: Survey, unit: Unit, name: str, depth: int = 0, only_if_complete: bool = False) -> Types:
        """A declaration settles it, unless it names a class, whose subclasses the calls may show."""
        declared = [_type(found) for found in self._declared(survey, unit, name) if found.name != "NoneType"]
        if declared and all(found and found.kind in ("plain", "collection") for found in declared):
            return Types(_ordered(declared), is_complete=True)
        given: list[Type | None] = []
        for other, argument in self._arguments(survey, unit, name):
            given += self._given(other, argument, depth) or [None]
            if only_if_complete and not all(given):
                return Types()
        evidence = given if any(given) else declared
        return Types(_ordered(evidence), is_complete=bool(evidence) and all(evidence))

    def callers_of(self, survey: Survey, method: Unit) -> Iterator[Caller]:
        """Those that call it on an instance of its class, or of a base class whose method it overrides."""
        lineage = cache(lambda: self._lineage(survey, method.top))
        for other, call in self._calls(self._around(survey, method), method.name):
            unit, receiver = other.unit_at(call.lineno), getattr(call.func, "value", None)
            if unit is None or unit.top is method.top or not isinstance(receiver, ast.Name | ast.Attribute):
                continue
            if not _accepts(method, call) or not other.uses_torch:
                continue
            holder = unit if isinstance(receiver, ast.Name) else unit.top.methods.get("__init__")
            name = label_of(receiver)
            classes: set[tuple[Path | None, str]]
            if name == "self":
                classes = {(other.path, unit.top.name)} if _bases(method.top) else set()
            elif holder and _parameter(holder, name):
                classes = {(found.path, found.name) for found in self.types_of(other, holder, name).options}
            else:
                name, classes = "", {(found.path, found.name) for found in self._infer(other, receiver)}
            if classes and not classes.isdisjoint(lineage()):
                yield Caller(other, unit, name)

    def overriders_of(self, survey: Survey, method: Unit) -> Iterator[Definition]:
        """The subclasses that define it again."""
        for other in self._surveys([survey.path, *self._importers(survey, method)], f"def {method.name}("):
            for unit in other.units.values():
                may_override = method.name in unit.methods and unit is not method.top and _bases(unit)
                if may_override and (survey.path, method.top.name) in self._lineage(other, unit):
                    yield other, unit

    # What jedi may see.

    def read(self, path: Path) -> str | None:
        self._index.poll()
        if path.name not in self.names_in(path.parent):
            return None
        self.searched.add(path)
        return self._files.text(path)

    def names_in(self, folder: Path) -> list[str]:
        is_inside = self._files.root is None or folder.is_relative_to(self._files.root)
        return sorted(self._files.listing(folder)) if is_inside else []

    def module(self, name: str, importer: Path) -> Path | None:
        return self._own(self._files.find(name, importer, installed=False))

    def submodule(self, folder: Path, name: str) -> Path | None:
        return self._own(self._files.find_in(folder, name)) if self.names_in(folder) else None

    def _own(self, location: Location | None) -> Path | None:
        path = location and (location.file or location.folder)
        return path if path and self._files.is_own(path) and path.name in self.names_in(path.parent) else None

    def _infer(self, survey: Survey, node: ast.expr | ast.arg) -> set[Inferred]:
        self._index.poll()
        if self._inference is None:
            from gradguard.source.inference import Inference  # loads jedi, which is slow

            self._inference = Inference(self, _outlines())
        place = survey.outline.source.place(node)
        is_parameter = isinstance(node, ast.arg)
        at = (place.line, place.column) if is_parameter else (place.end_line, place.end_column)
        return self._inference.infer(survey.path, import_root(survey.path), *at, is_parameter)

    def _declared(self, survey: Survey, unit: Unit, name: str) -> set[Inferred]:
        """By a stub, an annotation or a docstring."""
        beside = survey.path.with_suffix(".pyi")
        stub = self._files.try_survey(beside) if self.read(beside) else None
        top = stub.units.get(unit.top.name) if stub else None
        stubbed = top.methods.get(unit.name) if top and unit.owner else top
        if stub and stubbed and (parameter := _parameter(stubbed, name)) and parameter.annotation:
            return self._infer(stub, parameter)
        parameter = _parameter(unit, name)
        documented = (unit.node, unit.top.node) if unit.name == "__init__" else (unit.node,)
        if parameter and (parameter.annotation or any(name in (ast.get_docstring(it) or "") for it in documented)):
            return self._infer(survey, parameter)
        return set()

    def _given(self, survey: Survey, argument: ast.expr | None, depth: int) -> list[Type | None]:
        if not isinstance(argument, _INFERABLE):
            return []
        unit = survey.unit_at(argument.lineno)
        if unit and isinstance(argument, ast.Name) and _is_passed_on(unit, argument.id):
            types = self.types_of(survey, unit, argument.id, depth + 1) if depth < LIMITS.argument_depth else Types()
            return [*types.options] if types.is_complete else [*types.options, None]
        # To jedi, `0 + loss` is an int.
        return [
            None if it.name in _NUMBERS else _type(it) for it in self._infer(survey, argument) if it.name != "NoneType"
        ]

    def _arguments(self, survey: Survey, unit: Unit, name: str) -> Iterator[tuple[Survey, ast.expr | None]]:
        """What each call gives the parameter. None if that is hidden."""
        called = unit.top if unit.name == "__init__" else unit
        positional = [parameter.arg for parameter in _positional(unit)]
        paths = self._around(survey, unit) if called.owner else [survey.path, *self._importers(survey, unit)]
        for other, call in self._calls(paths, called.name):
            given = dict(zip(positional, call.args, strict=False)) | {it.arg: it.value for it in call.keywords}
            is_spread = None in given or any(isinstance(argument, ast.Starred) for argument in call.args)
            if (name in given or is_spread) and self._is_call_of(other, call, survey, called):
                yield other, None if is_spread else given[name]

    def _is_call_of(self, other: Survey, call: ast.Call, survey: Survey, called: Unit) -> bool:
        callee = getattr(call.func, "value", None) if called.owner else call.func
        if not isinstance(callee, _INFERABLE):
            return False
        found = {(it.path, it.name) for it in self._infer(other, callee) if it.is_instance == bool(called.owner)}
        return (survey.path, called.top.name) in found

    def _lineage(self, survey: Survey, cls: Unit) -> set[tuple[Path | None, str]]:
        """The class, and its bases in the project."""
        found: dict[tuple[Path | None, str], Definition] = {(survey.path, cls.name): (survey, cls)}
        pending = [(survey, cls)]
        while pending:
            home, unit = pending.pop()
            for base in sorted(it for node in _bases(unit) for it in self._infer(home, node) if it.path):
                other = self._files.try_survey(base.path) if base.path else None
                if other and base.name in other.units and (base.path, base.name) not in found:
                    found[base.path, base.name] = other, other.units[base.name]
                    pending.append(found[base.path, base.name])
        return set(found)

    def _importers(self, survey: Survey, unit: Unit) -> list[Path]:
        return self._index.importers_of(survey.path, [unit.top.name], using=unit.top.name)

    def _around(self, survey: Survey, unit: Unit) -> list[Path]:
        """Whoever imports a class may hand its instances to what else they import."""
        near = [survey.path, *self._importers(survey, unit)[: LIMITS.neighbours]]
        return [*near, *(path for importer in near for path in self._index.imported_by(importer))]

    def _surveys(self, paths: list[Path], text: str) -> Iterator[Survey]:
        scripts = [path for path in dict.fromkeys(paths) if path.suffix == ".py"][: LIMITS.neighbours]
        self.searched.update(scripts)
        return filter(None, (self._files.try_survey(path) for path in scripts if text in self._files.text(path)))

    def _calls(self, paths: list[Path], name: str) -> Iterator[tuple[Survey, ast.Call]]:
        return ((survey, call) for survey in self._surveys(paths, f"{name}(") for call in survey.calls_of(name))


def _type(found: Inferred) -> Type | None:
    """None if it is a tensor, or nothing that a run could be handed."""
    if found.path or (found.module == "torch.nn" and found.name != "Module"):
        return Type("instance" if found.is_instance else "definition", found.name, found.path)
    if found.is_instance and found.module in ("builtins", "numpy") and found.name in _PLAIN | _COLLECTIONS:
        return Type("plain" if found.name in _PLAIN else "collection", found.name)
    return None


def _ordered(types: list[Type | None]) -> tuple[Type, ...]:
    return tuple(sorted(set(filter(None, types)), key=str))


def _bases(cls: Unit) -> list[ast.expr]:
    """Those that may be the project's."""
    bases = (base.value if isinstance(base, ast.Subscript) else base for base in getattr(cls.node, "bases", ()))
    return [base for base in bases if isinstance(base, ast.Name | ast.Attribute) and label_of(base) != "Module"]


def _positional(unit: Unit) -> list[ast.arg]:
    if not isinstance(unit.node, FunctionNode):
        return []
    is_bound = unit.owner is not None and "staticmethod" not in map(label_of, unit.node.decorator_list)
    return [*unit.node.args.posonlyargs, *unit.node.args.args][is_bound:]


def parameters_of(unit: Unit) -> list[ast.arg]:
    return [*_positional(unit), *unit.node.args.kwonlyargs] if isinstance(unit.node, FunctionNode) else []


def _parameter(unit: Unit, name: str) -> ast.arg | None:
    return next((parameter for parameter in parameters_of(unit) if parameter.arg == name), None)


def _is_passed_on(unit: Unit, name: str) -> bool:
    """It is a parameter that keeps its value."""
    stored = (node.id for node in ast.walk(unit.node) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return _parameter(unit, name) is not None and name not in stored


def _accepts(unit: Unit, call: ast.Call) -> bool:
    """Whether the number of arguments fits, which rules out most other methods of the same name."""
    if not isinstance(unit.node, FunctionNode) or unit.node.args.vararg or unit.node.args.kwarg:
        return True
    if any(isinstance(it, ast.Starred) for it in call.args) or any(it.arg is None for it in call.keywords):
        return True
    required = len(_positional(unit)) - len(unit.node.args.defaults)
    return required <= len(call.args) + len(call.keywords) <= len(parameters_of(unit))


@cache
def _outlines() -> dict[str, str]:
    """Only the names of their classes are needed. Reading the packages themselves takes jedi seconds."""
    layers = "".join(f"class {name}(Module): ...\n" for name in sorted(table.layer_names()))
    tensors = "".join(f"class {kind}Tensor: ...\n" for kind in ("", "Float", "Long", "Int", "Bool"))
    return {
        "torch": f"from torch import nn\nclass Parameter: ...\n{tensors}",
        "torch.nn": f"from torch import Parameter\nclass Module: ...\n{layers}",
        "numpy": "class ndarray: ...\n",
    }
