"""os.path, pathlib, glob, and the functions of os that list folders. A path is a constant that holds a `Path`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NO, NONE, YES, Args, Bound, Const, Method, Native, NativeCode, Value, constant
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.blanks import Blank, fold_around_blank
from gradguard.libraries.python.constants import fold, folded, for_each_choice, text_of, to_value
from gradguard.libraries.python.files import Contents, open_file
from gradguard.libraries.python.folders import (
    SOURCE_SUFFIXES,
    absolute,
    holds_source,
    is_elsewhere,
    is_file,
    matching,
    names_in,
    walk,
)
from gradguard.libraries.shelves import Shelf, first_argument, foreign

OS, PATHLIB, GLOB, PKGUTIL = Shelf("os"), Shelf("pathlib"), Shelf("glob"), Shelf("pkgutil")
OS_PATH = OS.child("path")
PathCode = Callable[[Machine, Path, Args], object]


def _joining(function: Callable[..., object]) -> NativeCode:
    return for_each_choice(lambda m, args: fold_around_blank(m, function, args) or foreign())


def _on_path(code: PathCode, keeps_blank: bool = False) -> NativeCode:
    """The code is given its first argument as it is written, and answers in plain data; None if it cannot."""

    def run(m: Machine, args: Args) -> Value:
        given = first_argument(m, args)
        text = text_of(given) if args.values() else "."
        result = None if text is None else code(m, Path(text), args)
        if result is None:
            return given if keeps_blank and isinstance(given, Blank) else foreign()
        return to_value(m, result)

    return for_each_choice(run)


def _presence(as_file: bool, as_folder: bool) -> NativeCode:
    """Only code and configuration surely exist. Data, checkpoints and results come and go."""

    def test(m: Machine, written: Path, args: Args) -> Value:
        path = absolute(m, written)
        if path.suffix in SOURCE_SUFFIXES and is_file(m, path):
            return YES if as_file else NO
        if not as_folder and names_in(m, path) is not None:
            return NO
        if not as_file and is_file(m, path):
            return NO
        if holds_source(m, path) and any(name.endswith(".py") for name in names_in(m, path) or ()):
            return YES
        if written.suffix in (".yaml", ".yml") and len(written.parts) == 1 and is_elsewhere(m, written.name):
            return NO  # the script will search for it
        return boolean(m, invocation_of(m).kept(("exists", path), m.undecided))

    return _on_path(test)


_EXISTS, _IS_FILE, _IS_FOLDER = _presence(True, True), _presence(True, False), _presence(False, True)


def _listed(m: Machine, written: Path) -> list[str] | None:
    folder = absolute(m, written)
    return names_in(m, folder) if holds_source(m, folder) else None


def _matches(m: Machine, pattern: Path, recursive: bool) -> list[Path] | None:
    found = matching(m, absolute(m, pattern), recursive) if pattern.name else None
    if found is None or pattern.is_absolute():
        return found
    return [Path(os.path.relpath(path, invocation_of(m).folder)) for path in found]


OS.members.update(sep=Const(os.sep), pardir=Const(os.pardir), curdir=Const(os.curdir), name=Const(os.name))
OS_PATH.members.update(OS.members)
OS.function("getcwd")(lambda m, args: Const(str(invocation_of(m).folder)))
OS.function("fspath")(_joining(os.fspath))
OS.function("listdir")(_on_path(lambda m, path, args: _listed(m, path)))
OS_PATH.function("join")(_joining(os.path.join))
OS_PATH.function("normpath", "expanduser", "expandvars")(_joining(os.path.normpath))
OS_PATH.function("abspath", "realpath")(_on_path(lambda m, path, args: str(absolute(m, path)), keeps_blank=True))
OS_PATH.members.update(exists=Native(_EXISTS), isfile=Native(_IS_FILE), isdir=Native(_IS_FOLDER))
OS_PATH.members.update({n: folded(getattr(os.path, n)) for n in ("basename", "dirname", "split", "splitext", "isabs")})


@OS_PATH.function("relpath")
@_on_path
def _relative(m: Machine, path: Path, args: Args) -> object:
    start = text_of(args.at(1, "start", Const(".")))
    return None if start is None else os.path.relpath(absolute(m, path), absolute(m, start))


@OS.function("chdir")
def _change_folder(m: Machine, args: Args) -> Value:
    text = text_of(args.get(0))
    if text is not None and names_in(m, absolute(m, text)) is not None:
        invocation_of(m).folder = absolute(m, text)
    return NONE


@OS.function("walk")
@_on_path
def _walk(m: Machine, top: Path, args: Args) -> object:
    folder = absolute(m, top)
    if not holds_source(m, folder):
        return None
    return [(str(top / found.relative_to(folder)), inner, files) for found, inner, files in walk(m, folder)]


class _FolderEntry(Value):
    def __init__(self, path: Path) -> None:
        self.path = path

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("is_file", "is_dir"):
            return Native(lambda m, args: Const(is_file(m, absolute(m, self.path)) == (name == "is_file")))
        return Const(str(self.path)) if name == "path" else Const(self.path.name) if name == "name" else foreign()


@OS.function("scandir")
@_on_path
def _scan(m: Machine, folder: Path, args: Args) -> object:
    names = _listed(m, folder)
    return names and [_FolderEntry(folder / name) for name in names]


@GLOB.function("glob", "iglob")
@_on_path
def _glob(m: Machine, pattern: Path, args: Args) -> object:
    found = _matches(m, pattern, bool(constant(args.get(None, "recursive"))))
    return found and [str(path) for path in found]


def _modules_in(m: Machine, args: Args, recursive: bool) -> Value:
    folders, prefix = args.at(0, "path"), text_of(args.at(1, "prefix", Const("")))
    top = text_of(folders.items[0]) if isinstance(folders, Sequence) and len(folders.items) == 1 else None
    if top is None or prefix is None:
        return foreign()
    row = m.libraries.module(m, "collections").attribute(m, "namedtuple")
    row = row.call(m, Args([Const("ModuleInfo"), Const("module_finder name ispkg")]))

    def rows(folder: Path, prefix: str) -> list[Value]:
        found = []
        for name in names_in(m, folder) or ():
            is_package = "." not in name and "__init__.py" in (names_in(m, folder / name) or ())
            if is_package or (name.endswith(".py") and name != "__init__.py"):
                found.append(
                    row.call(m, Args([foreign(), Const(prefix + name.removesuffix(".py")), Const(is_package)]))
                )
            if is_package and recursive:
                found += rows(folder / name, f"{prefix}{name}.")
        return found

    return Sequence(m, rows(absolute(m, top), prefix))


PKGUTIL.function("iter_modules")(lambda m, args: _modules_in(m, args, recursive=False))
PKGUTIL.function("walk_packages")(lambda m, args: _modules_in(m, args, recursive=True))


def _path_glob(start: str) -> NativeCode:
    def run(m: Machine, folder: Path, args: Args) -> object:
        pattern = text_of(args.get(1, "pattern"))
        return None if pattern is None else _matches(m, folder / start / pattern, recursive=True)

    return _on_path(run)


def _pure_method(name: str) -> NativeCode:
    return lambda m, args: fold(m, lambda path, *rest: getattr(path, name)(*rest), args) or foreign()


_METHODS: dict[str, NativeCode] = {
    **{name: _pure_method(name) for name in ("with_suffix", "with_name", "with_stem", "relative_to", "as_posix")},
    **dict.fromkeys(("resolve", "absolute"), _on_path(lambda m, path, args: absolute(m, path))),
    **dict.fromkeys(("read_text", "read_bytes"), lambda m, args: Contents(args.at(0))),
    "is_absolute": _pure_method("is_absolute"),
    "joinpath": _joining(Path),
    "expanduser": first_argument,
    "exists": _EXISTS,
    "is_file": _IS_FILE,
    "is_dir": _IS_FOLDER,
    "open": open_file,
    "iterdir": _on_path(lambda m, folder, args: [folder / name for name in _listed(m, folder) or ()] or None),
    "glob": _path_glob(""),
    "rglob": _path_glob("**"),
}
_MAKE_PATH = _joining(Path)
PATH = Class("Path", factory=lambda m, cls, args: _MAKE_PATH(m, args))
PATH.members.update({name: Method(code) for name, code in _METHODS.items()})
PATH.members["cwd"] = Native(lambda m, args: Const(invocation_of(m).folder))
PATH.members["home"] = Native(lambda m, args: foreign())
PATH.stands_for = frozenset({type(Path()).__name__})
PATHLIB.add(PATH, "Path", "PurePath", "PosixPath", "PurePosixPath")
OS.add(PATH, "PathLike")


def path_attribute(m: Machine, path: Const, name: str) -> Value:
    if name in _METHODS:
        return Bound(PATH.members[name], path)
    if name in ("name", "stem", "suffix", "suffixes", "parent", "parents", "parts"):
        part: Any = getattr(path.value, name)
        return to_value(m, tuple(part) if name == "parents" else part)
    return foreign(name)
