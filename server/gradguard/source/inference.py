"""jedi's inference, sealed off from the disk and from Python's own import system.

Left to itself, jedi starts the user's interpreter, imports compiled modules into it and pickles what it parses.
Here it runs in this process, gets every text from a `Reader`, and loads no module but `builtins`.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jedi
from jedi.file_io import KnownContentFileIO
from jedi.inference import docstrings
from jedi.inference.compiled.subprocess import InferenceStateSameProcess, functions
from parso.cache import parser_cache
from parso.grammar import load_grammar

_log = logging.getLogger(__name__)
_JEDI = Path(jedi.__file__).parent  # with the standard library's stubs
_OUTLINES = Path(__file__).with_name("outlined-packages")  # no such folder exists

# Its own search for calls walks the disk, and stops at the first file that has one.
jedi.settings.dynamic_params = False
# It knows Sphinx's style. These are Google's and NumPy's, which it would leave to a package that may be installed.
docstrings.DOCSTRING_PARAM_PATTERNS += [
    r"\n\s*%s \(`?([\w.]+)`?(?:, \*?optional\*?)?\):",
    r"\n\s*%s : ([\w.]+)(?:, optional)?(?:\n|$)",
]
docstrings._numpy_doc_string_cache = ImportError()


class Reader(Protocol):
    def read(self, path: Path) -> str | None: ...

    def names_in(self, folder: Path) -> Sequence[str]: ...

    def module(self, name: str, importer: Path) -> Path | None:
        """The file of a top-level module, or the folder of one that has no file."""

    def submodule(self, folder: Path, name: str) -> Path | None: ...


class Inferred(NamedTuple):
    """A class or a function, or an instance of a class."""

    name: str
    is_instance: bool
    path: Path | None = None  # if the project defines it at the top level of a file
    module: str = ""  # otherwise


class Inference:
    """For questions about one state of the files. `outlines` are texts that stand for packages, by dotted name."""

    def __init__(self, reader: Reader, outlines: Mapping[str, str]) -> None:
        self.reader = reader
        self.outlines = {_OUTLINES.joinpath(*name.split("."), "__init__.py"): text for name, text in outlines.items()}
        self._scripts: dict[Path, jedi.Script] = {}

    def infer(self, path: Path, import_root: Path, line: int, column: int, is_parameter: bool) -> set[Inferred]:
        """Some of the values of the expression that ends at this column, or of the parameter that starts there."""
        try:
            if path not in self._scripts:
                project = jedi.Project(import_root, sys_path=[import_root], smart_sys_path=False)
                text, environment = self.reader.read(path) or "", _Environment(self, path)
                self._scripts[path] = jedi.Script(text, path=path, project=project, environment=environment)
            script = self._scripts[path]
            # `infer` looks an annotated parameter up outside its function, and `goto` reads all its class's bases.
            if is_parameter:
                names = script.get_names(all_scopes=True)
                found = next(name for name in names if (name.line, name.column) == (line, column - 1)).infer()
            else:
                found = script.infer(line, column - 1)
            return set(map(_inferred, found))
        except Exception:
            _log.info("jedi failed on %s:%d", path, line, exc_info=True)
            return set()

    def close(self) -> None:
        """parso would keep every tree for ten minutes at least."""
        self._scripts.clear()
        for trees in parser_cache.values():
            for path in [path for path in trees if not (path and path.is_relative_to(_JEDI))]:
                del trees[path]

    def text(self, path: Path) -> str:
        if path.is_relative_to(_JEDI):
            return path.read_text(encoding="utf-8")
        text = self.outlines.get(path) if path.is_relative_to(_OUTLINES) else self.reader.read(path)
        if text is None:
            raise FileNotFoundError(path)
        return text


def _inferred(name: Any) -> Inferred:
    path, is_instance = name.module_path, name.type == "instance"
    if path is None or path.is_relative_to(_JEDI):
        return Inferred(name.name, is_instance, module=name.module_name)
    if path.is_relative_to(_OUTLINES):
        return Inferred(name.name, is_instance, module=".".join(path.parent.relative_to(_OUTLINES).parts))
    is_top_level = name.type != "module" and getattr(name.parent(), "type", "") == "module"
    return Inferred(name.name, is_instance, path.with_suffix(".py") if is_top_level else None)


class _Environment(jedi.InterpreterEnvironment):  # type: ignore[misc]
    def __init__(self, inference: Inference, path: Path) -> None:
        super().__init__()
        self._inference, self._path = inference, path

    def get_sys_path(self) -> list[str]:
        return []

    def get_grammar(self) -> Any:
        return load_grammar(version="3.13")  # the one that jedi reads stubs with

    def get_inference_state_subprocess(self, state: Any) -> Any:
        state.parse_and_get_code = self._parse
        return _Importer(state, self._inference, self._path)

    def _parse(self, code: str | None = None, path: Path | None = None, file_io: Any = None, **_: Any) -> Any:
        path = Path(path or file_io.path)
        code = self._inference.text(path) if code is None else code
        return self.get_grammar().parse(code, path=path, diff_cache=True), code  # kept in memory only


class _Importer(InferenceStateSameProcess):  # type: ignore[misc]
    """Stands where jedi's helper process would. These methods are all that touch modules there."""

    def __init__(self, state: Any, inference: Inference, importer: Path) -> None:
        super().__init__(state)
        self._inference, self._importer = inference, importer

    def get_module_info(
        self, string: str, full_name: str, path: Sequence[str] | None = None, sys_path: Sequence[str] = (), **_: Any
    ) -> tuple[Any, bool | None]:
        if full_name == "builtins":
            return None, False
        found = self._find(string, full_name, path, sys_path)
        if found is None:
            return None, None
        if found.suffix != ".py":
            return functions.ImplicitNSInfo(full_name, [str(found)]), True
        return KnownContentFileIO(found, self._inference.text(found)), found.name == "__init__.py"

    def load_module(self, dotted_name: str, **_: Any) -> Any:
        if dotted_name != "builtins":
            return None
        return functions.create_simple_object(self._inference_state_weakref(), sys.modules["builtins"])

    def iter_module_names(self, folders: Sequence[str]) -> list[str]:
        own = (Path(folder) for folder in folders if not Path(folder).is_relative_to(_JEDI))
        names = (name.removesuffix(".py") for folder in own for name in self._inference.reader.names_in(folder))
        return [name for name in names if name.isidentifier() and not name.startswith("__")]

    def _find(self, name: str, dotted: str, parents: Sequence[str] | None, added: Sequence[str]) -> Path | None:
        reader, outlines = self._inference.reader, self._inference.outlines
        if _OUTLINES / dotted.partition(".")[0] / "__init__.py" in outlines:
            path = _OUTLINES.joinpath(*dotted.split("."), "__init__.py")
            return path if path in outlines else None
        if dotted.partition(".")[0] in sys.stdlib_module_names:
            return None  # its stub will do
        if parents is None and (found := reader.module(name, self._importer)):
            return found
        return next(filter(None, (reader.submodule(Path(folder), name) for folder in parents or added)), None)
