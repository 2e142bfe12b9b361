"""`open`. A file is read only when something parses it, so data sets and logs cost nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Const, Native, Series, Value, constant
from gradguard.libraries import priors
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.blanks import Blank
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.folders import absolute, is_file, project_root, walk
from gradguard.libraries.shelves import Foreign, Shelf, foreign

IO, CODECS, SHUTIL = Shelf("io"), Shelf("codecs"), Shelf("shutil")
NO_CONFIGURATION = "the name of a configuration file is not known"
_OF_PACKAGING = ("__init__.py", "pyproject.toml", "setup.cfg")


class Contents(Foreign):
    """A file that is open for reading, or its text."""

    __slots__ = ("path",)

    def __init__(self, path: Value) -> None:
        super().__init__("the contents of a file", None, plain=True)
        self.path = path

    def new_part(self, label: str = "") -> Unknown:
        return foreign(label)

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("read", "decode", "strip", "__enter__"):
            return Native(lambda m, args: self)
        if name in ("split", "splitlines", "readlines") and self._describes_layers():
            return Native(
                lambda m, args: self._lines(m) if name != "split" or constant(args.get(0)) == "\n" else foreign()
            )
        return self.path if name == "name" else super().attribute(m, name)

    def series(self, m: Machine) -> Series:
        return self._lines(m).series(m) if self._describes_layers() else super().series(m)

    def _describes_layers(self) -> bool:
        """Scripts parse Darknet's `.cfg` files by hand. Other text that is read by lines is data."""
        return (text_of(self.path) or "").endswith(".cfg")

    def _lines(self, m: Machine) -> Value:
        file = read_file(m, self.path, (".cfg",))
        return to_value(m, file.text.splitlines()) if file else foreign()

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        body(self)


@IO.function("open")
@CODECS.function("open")
@for_each_choice
def open_file(m: Machine, args: Args) -> Value:
    mode = constant(args.at(1, "mode", Const("r")))
    return Contents(args.at(0, "file")) if isinstance(mode, str) and "r" in mode else foreign()


@SHUTIL.function("copyfile", "copy", "copy2")
def _copy(m: Machine, args: Args) -> Value:
    """A script may start its configuration from a template."""
    source, target = text_of(args.get(0, "src")), text_of(args.get(1, "dst"))
    if source is not None and target is not None:
        _copies(m)[absolute(m, target)] = absolute(m, source)
    return foreign()


def _copies(m: Machine) -> dict[Path, Path]:
    return invocation_of(m).kept("copies", dict)


class File(NamedTuple):
    path: Path
    text: str


def read_file(m: Machine, name: Value, suffixes: tuple[str, ...]) -> File | None:
    """Reads a configuration, and offers the others that the option behind its name could select. None after a gap."""
    written = text_of(name)
    if written is None:
        if isinstance(name, Blank):
            offer_files(m, name.spelling, name.before, name.after, suffixes)
        m.gap("lost", NO_CONFIGURATION)
        return None
    path = absolute(m, written)
    _offer_neighbours(m, written, path, suffixes)
    text = m.loader.read_data(path)
    if text is None and path in _copies(m):
        path = _copies(m)[path]
        text = m.loader.read_data(path)
    if text is None:
        if is_file(m, path):
            m.gap("limit", f"`{shown(m, path)}` is too large, or is not UTF-8 text")
        else:
            m.gap("lost", f"`{shown(m, path)}` is not in the project")
        return None
    return File(path, text)


def shown(m: Machine, path: Path) -> str:
    return Path(os.path.relpath(path, invocation_of(m).folder)).as_posix()


def _offer_neighbours(m: Machine, written: str, path: Path, suffixes: tuple[str, ...]) -> None:
    invocation = invocation_of(m)
    # Paths are joined and tidied on the way, so the option is recognised by its value: the longest that fits.
    values = [(os.path.normpath(text), option) for option, text in invocation.texts.items() if text.strip("./")]
    written = os.path.normpath(written)
    for text, option in sorted(values, key=lambda pair: -len(pair[0])):
        if found := re.fullmatch(rf"(|.*[/\\]){re.escape(text)}(|[./\\].*)", written):
            before, after = found.groups()
            near = path.parent if is_file(m, path) and not before and not after else None
            offer_files(m, invocation.spellings[option], before, after, suffixes, path, near)
            return


def offer_files(
    m: Machine,
    spelling: Spelling,
    before: str,
    after: str,
    suffixes: tuple[str, ...],
    current: Path | None = None,
    near: Path | None = None,
) -> None:
    """Each file that `before + value + after` could name. With `near`, only those of the same top folder."""
    invocation, root = invocation_of(m), project_root(m)
    start = str(absolute(m, before + "x"))[:-1]
    top = Path(start + "x").parent if before and Path(start + "x").parent != invocation.folder else root
    if near is not None and near != invocation.folder and near.is_relative_to(invocation.folder):
        top = invocation.folder / near.relative_to(invocation.folder).parts[0]
    for folder, _, names in walk(m, top):
        for path in (folder / name for name in names if name.endswith(suffixes) and name not in _OF_PACKAGING):
            if path == current or not str(path).endswith(after) or (before and not str(path).startswith(start)):
                continue
            if (
                path.suffix == ".py"
                and not before
                and not near
                and not priors.is_among_configurations(path.relative_to(root).as_posix())
            ):
                continue
            value = Path(str(path)[len(start) :]).as_posix() if before else shown(m, path)
            invocation.offer(spelling.selecting(value[: len(value) - len(after)], path))
