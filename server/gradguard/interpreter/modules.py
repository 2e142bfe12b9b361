"""Modules, whose names are bound when they are first read, and imports."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Frame
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.outline import FunctionNode, Outline, is_main_guard
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Const, Lazy, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine

EVERYTHING = "<everything>"  # stands for all of a file's names


class Location(NamedTuple):
    file: Path | None  # None for a namespace package
    folder: Path | None  # None unless it is a package


class Loader(Protocol):
    """Finds and parses files, and remembers which ones a run has read."""

    def find(self, name: str, importer: Path) -> Location | None:
        """A top-level module."""

    def find_in(self, folder: Path, name: str) -> Location | None: ...

    def find_own(self, dotted: str, level: int, importer: Path) -> Location | None:
        """A module of the project."""

    def mentioning(self, key: str, started: list[Path], deferred: list[Location]) -> list[Location]:
        """Those that hold the key, among these modules and all that the deferred ones import."""

    def dotted_name(self, path: Path) -> str:
        """The name of the module in this file or folder."""

    def outline(self, path: Path) -> Outline | None:
        """None for a file that is not worth following, or does not parse."""

    def read_data(self, path: Path) -> str | None:
        """The text of a file of the project, such as a configuration. None if it cannot be read, or is huge."""

    def list_folder(self, folder: Path) -> list[str] | None:
        """The names in a folder of the project, sorted. None if it is no such folder."""

    def may_define(self, module: str, level: int, importer: Path, name: str) -> bool:
        """False where a star import surely does not bring the name, which saves parsing the module."""

    def note_read(self, outline: Outline, name: str) -> None:
        """The run depends on how the file binds this name."""


class Module(Value):
    type_name = "module"

    def __init__(self, outline: Outline, name: str, folder: Path | None = None, lazy: bool = True) -> None:
        self.outline, self.name, self.folder, self.lazy = outline, name, folder, lazy
        self.frame = Frame(self, None, TRUE, 0)
        self.frame.names.update(__name__=Const(name), __file__=Const(str(outline.source.path)))
        self.frame.names["__package__"] = Const(name if folder else name.rpartition(".")[0])
        self._asked: set[str] = set()
        self._run: set[ast.stmt] = set()

    def find(self, m: Machine, name: str) -> Value | None:
        """A global of this module."""
        names = self.frame.names
        if name == "__path__" and self.folder:
            return Sequence(m, [Const(str(self.folder))])
        if name not in self._asked and self.lazy:
            self._asked.add(name)
            m.loader.note_read(self.outline, name)
            if binders := self.outline.binders.get(name):
                m.isolated(lambda: self._bind(m, name, binders), self.frame)
            elif "*" in self.outline.binders and not name.startswith("_"):
                self._bind_starred(m, name)
        elif name not in names and not self.lazy and name not in self._asked:
            self._asked.add(name)
            self._bind_starred(m, name)
        value = names.get(name)
        return value.now(m) if value else None

    def attribute(self, m: Machine, name: str) -> Value:
        inner = submodule(m, self.folder, name) if self.folder and name not in self.outline.binders else None
        # `from .deep import *` may bring a `deep` that hides the module of that name.
        hides = isinstance(inner, Module) and name in inner.outline.binders and "*" in self.outline.binders
        value = (self.find(m, name) if hides or inner is None else None) or inner
        if value is None and name == "__dict__":
            return self.namespace(m)
        if value is None and isinstance(hook := self.find(m, "__getattr__"), Value) and not name.startswith("__"):
            value = m.side_call((self, name), LIMITS.hook_steps, lambda: hook.call(m, Args([Const(name)])))
        if value is None and self.outline.origin == "project" and m.register(name):
            value = self.find(m, name)  # another module may have set it
        if value is None:
            value = self.frame.names[name] = named_unknown(m, "a name that its module does not define", name)
        return value

    def namespace(self, m: Machine) -> Mapping:
        """Its `__dict__`. Each value is worked out when it is read."""
        names = dict.fromkeys([*self.frame.names, *self._public_names(m, set())])
        made = Mapping(m, {name: Lazy(partial(self.attribute, m, name)) for name in names})
        made.is_shared = False
        return made

    def _public_names(self, m: Machine, seen: set[Module]) -> Iterator[str]:
        seen.add(self)
        m.loader.note_read(self.outline, EVERYTHING)
        yield from (name for name in self.outline.binders if name != "*")
        for _, star in self.outline.binders.get("*", ())[: LIMITS.star_imports]:
            assert isinstance(star, ast.ImportFrom)
            source = import_module(m, star.module or "", star.level, self)
            if isinstance(source, Module) and source not in seen:
                yield from (n for n in source._public_names(m, seen) if n[0] != "_" and source.exports(m, n))

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if self.find(m, name) or (self.folder and m.loader.find_in(self.folder, name)) else FALSE

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        self.frame.names[name] = m.stored(value, self.find(m, name), TRUE)

    def exports(self, m: Machine, name: str) -> bool:
        """Whether a star import brings the name, going by an `__all__` that is spelt out once."""
        m.loader.note_read(self.outline, "__all__")
        listed = [getattr(statement, "value", None) for _, statement in self.outline.binders.get("__all__", ())]
        if len(listed) != 1 or not isinstance(listed[0], (ast.List, ast.Tuple)):
            return True
        return any(not isinstance(item, ast.Constant) or item.value == name for item in listed[0].elts)

    def initialise(self, m: Machine) -> None:
        """Do what importing it does to other modules: its decorators and calls fill registries."""
        if self in m.initialised or self.outline.origin != "project":
            return
        if len(m.initialised) >= LIMITS.eager_modules:
            m.deferred[Location(self.outline.source.path, self.folder)] = None
            return
        m.initialised[self] = None
        m.loader.note_read(self.outline, EVERYTHING)
        for top in self.outline.tree.body:
            if isinstance(top, (ast.Import, ast.ImportFrom)):
                initialise_imported(m, top, self)
            elif reaches_out(top) or self._imports_by_name(top):
                self.run_once(m, top)

    def scan(self, m: Machine) -> None:
        """Only the part of that which imports modules by computed names."""
        for top in filter(self._imports_by_name, self.outline.tree.body):
            self.run_once(m, top)

    def _imports_by_name(self, top: ast.stmt) -> bool:
        """A scan of a folder, which imports each file so that it registers its classes."""
        if (
            isinstance(top, (FunctionNode, ast.ClassDef))
            or is_main_guard(top)
            or "import" not in self.outline.text_of(top)
        ):
            return False
        return not self.outline.vocabulary(top).calls.isdisjoint(("import_module", "__import__"))

    def run_once(self, m: Machine, top: ast.stmt) -> bool:
        """Run a top-level statement, unless it has run."""
        if not self.lazy or top in self._run:
            return False
        self._run.add(top)
        m.loader.note_read(self.outline, EVERYTHING)
        m.isolated(lambda: m.block([top]), self.frame)
        return True

    def _bind(self, m: Machine, name: str, binders: list[tuple[ast.stmt, ast.stmt]]) -> Value:
        names = self.frame.names
        for top, statement in binders:
            if isinstance(statement, (ast.Import, ast.ImportFrom, FunctionNode, ast.ClassDef)):
                # Of the definitions under an `if` or a `try`, the first that can be followed stands.
                if top is not statement and name in names and not isinstance(names[name].now(m), Unknown):
                    continue
                if isinstance(statement, (ast.Import, ast.ImportFrom)):
                    bind_import(m, statement, only=name)
                    continue
                top = statement
            elif name in names and isinstance(binders[0][1], (ast.Import, ast.ImportFrom)):
                continue  # a fallback for the import, or a setting made on it
            if top not in self._run:
                self._run.add(top)
                m.switch(TRUE)
                m.block([top])
        return self

    def _bind_starred(self, m: Machine, name: str) -> None:
        stars = [star for _, star in self.outline.binders.get("*", ()) if isinstance(star, ast.ImportFrom)]
        if len(stars) > LIMITS.star_imports:
            # Reading hundreds of modules for one name costs too much: `FooModel` will be in `foo`.
            wanted = name.lower().replace("_", "")
            stars = [s for s in stars if wanted.startswith((s.module or "").rpartition(".")[2].replace("_", ""))]
        for star in reversed(stars):
            if not m.loader.may_define(star.module or "", star.level, self.outline.source.path, name):
                continue
            source = import_module(m, star.module or "", star.level, self)
            value = source.find(m, name) if isinstance(source, Module) and source.exports(m, name) else None
            if value is None and not isinstance(source, (Module, Unknown)) and source.has_attribute(m, name) == TRUE:
                value = source.attribute(m, name)
            if value is not None:
                self.frame.names[name] = value
                return


class Namespace(Value):
    """A folder with no `__init__.py`."""

    type_name = "module"

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def attribute(self, m: Machine, name: str) -> Value:
        return submodule(m, self.folder, name) or named_unknown(m, "a module that was not found", name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if m.loader.find_in(self.folder, name) else FALSE


def reaches_out(top: ast.stmt) -> bool:
    if isinstance(top, ast.Assign):
        return not isinstance(top.targets[0], (ast.Name, ast.Tuple))
    return bool(getattr(top, "decorator_list", None)) or (isinstance(top, ast.Expr) and isinstance(top.value, ast.Call))


def initialise_imported(m: Machine, node: ast.Import | ast.ImportFrom, importer: Module) -> None:
    level = node.level if isinstance(node, ast.ImportFrom) else 0
    stems = [
        f"{node.module or ''}.{a.name}".lstrip(".") if isinstance(node, ast.ImportFrom) else a.name for a in node.names
    ]
    parts = [stem.split(".") for stem in stems]
    for dotted in dict.fromkeys(".".join(names[:end]) for names in parts for end in range(1, len(names) + 1)):
        location = m.loader.find_own(dotted, level, importer.outline.source.path)
        if location and len(m.initialised) >= LIMITS.eager_modules:
            m.deferred[location] = None
        elif location and isinstance(module := module_at(m, location), Module):
            module.initialise(m)


def named_unknown(m: Machine, reason: str, label: str, plain: bool = False) -> Unknown:
    unknown = m.unknown(reason, plain=plain)
    unknown.label = label
    return unknown


def module_at(m: Machine, location: Location) -> Value:
    path = location.file or location.folder
    assert path is not None
    if path not in m.modules:
        name = m.loader.dotted_name(location.folder or path)
        if location.file is None:
            m.modules[path] = Namespace(path)
        elif outline := m.loader.outline(path):
            m.modules[path] = Module(outline, name, location.folder)
        else:
            m.modules[path] = named_unknown(m, "a module that was not followed", name.rpartition(".")[2])
    return m.modules[path]


def loaded_module(m: Machine, name: str) -> Value:
    """`sys.modules[name]`."""
    known = (module for module in m.modules.values() if isinstance(module, Module) and module.name == name)
    return next(known, None) or import_module(m, name, 0, m.home)


def submodule(m: Machine, folder: Path, name: str) -> Value | None:
    location = m.loader.find_in(folder, name)
    return module_at(m, location) if location else None


def import_module(m: Machine, dotted: str, level: int, importer: Module) -> Value:
    path, names = importer.outline.source.path, dotted.split(".") if dotted else []
    if level:
        folder = path.parents[min(level, len(path.parents)) - 1]
        location = m.loader.find_in(folder.parent, folder.name)
        location = location if location and location.folder else Location(None, folder)
    else:
        first = names.pop(0)
        location = None if m.libraries.models(first) else m.loader.find(first, path)
        if location is None or m.libraries.models(first, installed=not m.in_project(location)):
            module = m.libraries.module(m, first)
            for name in names:
                module = module.attribute(m, name)
            return module
    for name in names:
        inner = m.loader.find_in(location.folder, name) if location.folder else None
        if inner is None:
            return named_unknown(m, "a module that was not found", name)
        location = inner
    return module_at(m, location)


def bind_import(m: Machine, node: ast.Import | ast.ImportFrom, only: str | None = None) -> None:
    importer = m.frame.module
    if not importer.lazy:
        initialise_imported(m, node, importer)
    for alias in node.names:
        if m.handlers and _is_missing(m, node, alias, importer) and m.throw("ModuleNotFoundError"):
            return
        name = alias.asname or alias.name.partition(".")[0]
        if name != "*" and only in (None, name):
            m.frame.names[name] = Lazy(lambda alias=alias: _imported(m, node, alias, importer))  # type: ignore[misc]


def _is_missing(m: Machine, node: ast.Import | ast.ImportFrom, alias: ast.alias, importer: Module) -> bool:
    dotted = alias.name if isinstance(node, ast.Import) else "" if node.level else node.module or ""
    first = dotted.partition(".")[0]
    return bool(first) and not (
        m.libraries.models(first, installed=True) or m.loader.find(first, importer.outline.source.path)
    )


def _imported(m: Machine, node: ast.Import | ast.ImportFrom, alias: ast.alias, importer: Module) -> Value:
    if isinstance(node, ast.Import):
        return import_module(m, alias.name if alias.asname else alias.name.partition(".")[0], 0, importer)
    module = import_module(m, node.module or "", node.level, importer)
    if module is importer and importer.folder and (inner := submodule(m, importer.folder, alias.name)):
        return inner
    return module.attribute(m, alias.name)
