"""Where the packages lie that were installed as editable. The `.pth` files and their finders are read, never run."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradguard.source.text import SourceError, parse_python


class Editables:
    def __init__(self, sites: Iterable[Path]) -> None:
        self.folders: list[Path] = []  # added to the search path
        self.modules: dict[str, Path] = {}  # mapped one by one
        for site in sites:
            self._read_site(site)

    def _read_site(self, site: Path) -> None:
        for line in (line.strip() for file in sorted(site.glob("*.pth")) for line in text_of(file).splitlines()):
            if line.startswith(("import ", "import\t")):
                self._read_hook(site, line)
            elif line and os.path.isdir(site / line):
                self.folders.append((site / line).resolve())

    def _read_hook(self, site: Path, line: str) -> None:
        for node in _nodes(line):
            match node:
                case ast.Import(names):
                    for alias in names:
                        self._read_finder(site / f"{alias.name}.py")
                case ast.Call(ast.Attribute(attr="addsitedir"), [ast.Constant(str(name))]) if os.path.isdir(name):
                    if (other := Path(name).resolve()) not in self.folders:
                        self.folders.append(other)
                        self._read_site(other)

    def _read_finder(self, finder: Path) -> None:
        for name, target in _pairs(finder):
            if name.isidentifier() and os.path.isabs(target):
                path = Path(target).resolve()
                module = path.parent if path.name == "__init__.py" else path.with_name(path.name.removesuffix(".py"))
                self.modules.setdefault(name, module)


def text_of(path: Path) -> str:
    """Empty for a file that cannot be read."""
    with contextlib.suppress(OSError):
        return path.read_text("utf-8-sig", "replace")
    return ""


def _pairs(finder: Path) -> Iterator[tuple[str, str]]:
    """setuptools and scikit-build write names and paths into a dictionary; Hatchling and PDM write a call for each."""
    for node in _nodes(text_of(finder)):
        pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
        for pair in [node.args] if isinstance(node, ast.Call) else pairs:
            match pair:
                case [ast.Constant(str(name)), ast.Constant(str(target))]:
                    yield name, target


def _nodes(code: str) -> Iterator[ast.AST]:
    with contextlib.suppress(SourceError):
        yield from ast.walk(parse_python(code))
