"""Code that a script picks while it runs: `eval`, `exec`, `globals()` and importlib. It is only interpreted."""

from __future__ import annotations

import ast
import importlib.util
import warnings
from collections.abc import Collection
from pathlib import Path

from gradguard.interpreter.choices import Choice, either_value
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.expressions import note_pick
from gradguard.interpreter.frames import Frame
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.modules import Location, Module, import_module, loaded_module, module_at, submodule
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Native, Option, Series, Value, is_none
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.blanks import Blank
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.files import Contents, offer_files, read_file, shown
from gradguard.libraries.python.folders import names_in, project_root
from gradguard.libraries.python.iteration import BUILTINS
from gradguard.libraries.shelves import Shelf, do_nothing, first_argument, foreign
from gradguard.limits import LIMITS

AST, IMPORTLIB, RUNPY = Shelf("ast"), Shelf("importlib"), Shelf("runpy")
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


class Names(Value):
    """`globals()` or `locals()`: a scope, seen as a dictionary."""

    type_name = "dict"

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def _find(self, m: Machine, key: Value) -> Value | None:
        if not isinstance(key, Const) or not isinstance(key.value, str):
            return None
        found = self.frame.names.get(key.value) if self.frame.parent else self.frame.module.find(m, key.value)
        return found and found.now(m)

    def item(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Choice):
            return index.each(m, lambda key: self.item(m, key))
        return self._find(m, index) or m.unknown("a global chosen by an unknown name")

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if isinstance(index, Const) and isinstance(index.value, str):
            self.frame.names[index.value] = m.stored(value, self._find(m, index), self.frame.live)

    def contains(self, m: Machine, item: Value) -> Cond:
        if self._find(m, item):
            return TRUE
        return FALSE if isinstance(item, Const) and "*" not in self.frame.module.outline.binders else m.undecided()

    def series(self, m: Machine) -> Series:
        return self.as_mapping(m).series(m)

    def as_mapping(self, m: Machine) -> Mapping:
        is_lazy = self.frame.parent is None and self.frame.module.lazy
        return self.frame.module.namespace(m) if is_lazy else Mapping(m, self.frame.names)

    def attribute(self, m: Machine, name: str) -> Value:
        if name == "get":
            return Native(self._get)
        return Native(self._update) if name == "update" else self.as_mapping(m).attribute(m, name)

    def _get(self, m: Machine, args: Args) -> Value:
        return either_value(m, self.contains(m, args.at(0)), self.item(m, args.at(0)), args.at(1))

    def _update(self, m: Machine, args: Args) -> Value:
        given = Mapping(m, args.keywords)
        for source in args.positional:
            given.merge(m, source)
        for key, value, _ in given.entries(m):
            self.set_item(m, key, value)
        return NONE


def _outermost(frame: Frame) -> Frame:
    while frame.parent is not None:
        frame = frame.parent
    return frame


@BUILTINS.function("locals")
def _locals(m: Machine, args: Args) -> Value:
    return Names(m.frame) if m.frame.function is None else Mapping(m, m.frame.names)


BUILTINS.function("globals")(lambda m, args: Names(_outermost(m.frame)))
BUILTINS.function("vars")(lambda m, args: args.at(0).attribute(m, "__dict__") if args.positional else _locals(m, args))
BUILTINS.function("compile")(first_argument)


def _parsed(m: Machine, source: Value, mode: str) -> ast.AST | None:
    """Its nodes all stand where the call does, since they have no place of their own."""
    text = text_of(source)
    if text is None or len(text) > LIMITS.text:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree: ast.AST = ast.parse(text.strip(), mode=mode)
    except _UNPARSABLE:
        m.throw("SyntaxError")
        return None
    for node in ast.walk(tree):
        ast.copy_location(node, m.node)
    return tree


def _scope(m: Machine, module: Module, namespaces: list[Value]) -> Frame:
    frame = Frame(module, m.frame, m.path, m.steps)
    frame.function, frame.called_from, frame.depth = m.frame.function, m.frame.called_from, m.frame.depth + 1
    for namespace in namespaces:
        if isinstance(namespace, Mapping):
            frame.names.update({key: value for key, (_, value) in namespace.slots.items() if isinstance(key, str)})
    return frame


@BUILTINS.function("eval")
@for_each_choice
def _evaluate(m: Machine, args: Args) -> Value:
    source = args.at(0)
    tree = _parsed(m, source, "eval") if m.frame.depth < LIMITS.call_depth else None
    if not isinstance(tree, ast.Expression):
        return m.unknown("`eval` of a text that is not known")
    frame = _scope(m, m.frame.module, args.positional[1:])
    if isinstance(name := tree.body, ast.Name) and not _is_defined(m, frame, name.id) and m.throw("NameError"):
        return NONE
    with m.at(m.node, frame):
        value = m.evaluate(tree.body)
    return Option(value.value, source.name) if isinstance(source, Option) and isinstance(value, Const) else value


def _is_defined(m: Machine, frame: Frame, name: str) -> bool:
    while frame.parent is not None and name not in frame.names:
        frame = frame.parent
    return name in frame.names or bool(frame.module.find(m, name) or m.libraries.builtin(m, name))


@AST.function("literal_eval")
@for_each_choice
def literal(m: Machine, args: Args) -> Value:
    source = args.at(0)
    tree = _parsed(m, source, "eval")
    if not isinstance(tree, ast.Expression):
        return foreign()
    try:
        return to_value(m, ast.literal_eval(tree), source.name if isinstance(source, Option) else None)
    except (*_UNPARSABLE, TypeError):
        return NONE if m.throw("ValueError") else foreign()


@BUILTINS.function("exec")
@for_each_choice
def _execute(m: Machine, args: Args) -> Value:
    source, namespaces = args.at(0), args.positional[1:]
    module = python_file(m, source.path) if isinstance(source, Contents) else None
    tree = module.outline.tree if module else _parsed(m, source, "exec")
    if not isinstance(tree, ast.Module) or m.frame.depth >= LIMITS.call_depth:
        m.gap("lost", "`exec` runs code that is not known")
        return NONE
    target, frame = namespaces[-1] if namespaces else _locals(m, args), _scope(m, module or m.frame.module, namespaces)
    if isinstance(target, Names):
        frame.names, frame.live = target.frame.names, target.frame.live
    with m.at(m.node, frame):
        m.block(tree.body)
    if isinstance(target, Mapping):
        target.merge(m, Mapping(m, frame.names))
    return NONE


def python_file(m: Machine, name: Value) -> Module | None:
    """A fresh module for a file that is named by its path. Nothing in it has run. None after a gap."""
    file = read_file(m, name, (".py",))
    outline = file and m.loader.outline(file.path)
    if file and not outline:
        m.gap("lost", f"`{shown(m, file.path)}` is not valid Python")
    return Module(outline, outline.source.path.stem, lazy=False) if outline else None


def run_file(m: Machine, module: Module, skip: Collection[ast.stmt] = ()) -> Mapping:
    """What a Python configuration binds, with its scalars as options."""
    module.frame.depth = m.frame.depth + 1
    if module.frame.depth < LIMITS.call_depth:
        m.isolated(lambda: m.block([top for top in module.outline.tree.body if top not in skip]), module.frame)
    names = {name: value for name, value in module.frame.names.items() if not name.startswith("__")}
    return Mapping(m, {name: Option(v.value, name) if type(v) is Const else v for name, v in names.items()})


@RUNPY.function("run_path")
def _run_path(m: Machine, args: Args) -> Value:
    module = python_file(m, args.at(0, "path_name"))
    return run_file(m, module) if module else foreign()


def import_named(m: Machine, dotted: str) -> Value:
    return import_module(m, dotted, 0, m.home if m.frame.module.outline.origin == "stub" else m.frame.module)


def import_and_register(m: Machine, dotted: str) -> Value:
    module = import_named(m, dotted) if dotted else foreign()
    if isinstance(module, Module):
        module.initialise(m)
    return module


def located(m: Machine, dotted: str) -> Value:
    """What `package.module.Class.method` names."""
    first, *names = dotted.split(".")
    found = import_named(m, first) if names and first else m.libraries.builtin(m, first) or foreign()
    for position, name in enumerate(names, 1):
        # A package may bind its submodule's name to something else, and the path means the module.
        folder = found.folder if isinstance(found, Module) and position < len(names) else None
        found = (submodule(m, folder, name) if folder else None) or found.attribute(m, name).now(m)
    return found


class LoadedModules(Value):
    """`sys.modules`."""

    type_name = "dict"

    def item(self, m: Machine, index: Value) -> Value:
        name = text_of(index)
        return loaded_module(m, name) if name else m.unknown("a module chosen by an unknown name")

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(lambda m, args: self.item(m, args.at(0))) if name == "get" else foreign(name)


@IMPORTLIB.function("import_module")
@for_each_choice
def _import(m: Machine, args: Args) -> Value:
    given, package = args.at(0, "name"), text_of(args.get(1, "package"))
    name = text_of(given)
    if name is None or not name.strip("."):
        if isinstance(given, Blank):
            _offer_modules(m, given)
        return m.unknown("a module chosen by an unknown name")
    level, importer = len(name) - len(name.lstrip(".")), m.frame.module
    home = importer.folder or importer.outline.source.path.parent
    if level and package and package.rpartition(".")[2] != home.name:
        try:
            module = import_named(m, importlib.util.resolve_name(name, package))
        except ImportError:
            return m.unknown("a module that was not found")
    else:
        module = import_module(m, name[level:], level, importer) if level else import_named(m, name)
    if isinstance(module, Module):
        module.initialise(m)
        path = module.folder or module.outline.source.path
        if isinstance(given, Option) and invocation_of(m).texts.get(given.name) == path.stem:
            beside = (it.removesuffix(".py") for it in names_in(m, path.parent) or () if not it.startswith(("_", ".")))
            note_pick(m, given, names=(it for it in beside if "." not in it))
    is_missing = isinstance(module, Unknown) and module.reason == "a module that was not found"
    return NONE if is_missing and m.throw("ModuleNotFoundError") else module


def _offer_modules(m: Machine, name: Blank) -> None:
    folder, dot, start = name.before.rpartition(".")
    if dot and folder.strip("."):
        before = f"{project_root(m) / Path(*folder.split('.'))}/{start}"
        offer_files(m, name.spelling, before, name.after.replace(".", "/") + ".py", (".py",))


@BUILTINS.function("__import__")
def _import_as_statement(m: Machine, args: Args) -> Value:
    module, wanted = _import(m, Args([args.at(0, "name")])), args.get(3, "fromlist")
    name = text_of(args.at(0, "name"))
    takes_names = not is_none(wanted) and not (isinstance(wanted, Sequence) and not wanted.items)
    return module if takes_names or not name or name[0] == "." else import_named(m, name.partition(".")[0])


def _module_from(m: Machine, path: Value) -> Value:
    file = read_file(m, path, (".py",))
    if file is None:
        return m.unknown("a module whose file is not known")
    return module_at(m, Location(file.path, file.path.parent if file.path.name == "__init__.py" else None))


def _file_loader(m: Machine, args: Args) -> Value:
    """Serves as the spec too. The module binds its names on demand, so executing it is only its registrations."""
    module = _module_from(m, args.get(1, "location") or args.at(1, "path"))

    def load(m: Machine, args: Args) -> Value:
        if isinstance(module, Module):
            module.initialise(m)
        return module

    members: dict[str, Value] = {"exec_module": Native(load), "load_module": Native(load), "<module>": module}
    members["loader"] = loader = Native(do_nothing, members)
    return loader


_UTIL = IMPORTLIB.child("util")
_UTIL.function("spec_from_file_location")(_file_loader)
_UTIL.function("spec_from_loader")(lambda m, args: args.at(1, "loader"))
_UTIL.function("module_from_spec")(lambda m, args: args.at(0).attribute(m, "<module>"))
IMPORTLIB.child("machinery").function("SourceFileLoader")(_file_loader)
IMPORTLIB.function("reload")(first_argument)
