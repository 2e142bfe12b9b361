"""Runs a script or a module as `python` would, watched from the moment that it imports torch."""

from __future__ import annotations

import builtins
import importlib.util
import os
import pkgutil
import runpy
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from gradguard.runtime import TorchTooOld, watching
from gradguard.runtime.stacks import hide_own_frames


def run_program(target: str, arguments: Sequence[str], *, is_module: bool, silent_writes: bool) -> int:
    """Becomes the program: `sys.argv`, `sys.path` and `__main__` stay changed. SystemExit passes through."""
    with ExitStack() as stack:

        def start() -> None:
            try:
                stack.enter_context(watching(silent_writes=silent_writes))
            except TorchTooOld as error:
                print(f"gradguard: {error}", file=sys.stderr)
                raise SystemExit(2) from None

        if "torch" in sys.modules:
            start()
        else:
            sys.meta_path.insert(0, _AfterTorchImport(start))
        try:
            _execute(target, arguments, is_module)
        except SystemExit:
            raise
        except BaseException as error:
            hide_own_frames(error)
            sys.excepthook(type(error), error, error.__traceback__)
            if isinstance(error, ModuleNotFoundError) and error.name == "torch":
                print("gradguard: install gradguard in the environment that has torch.", file=sys.stderr)
            return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _execute(target: str, arguments: Sequence[str], is_module: bool) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv = ["-m" if is_module else target, *arguments]
    path = os.path.abspath(target)
    # What `python -m` itself calls. The public functions undo `__main__` on return, which breaks atexit and threads.
    run_module = vars(runpy)["_run_module_as_main"]
    if is_module:
        _search_first(os.getcwd())
        run_module(target)
    elif pkgutil.get_importer(path) is not None:  # a folder or a zip file
        _search_first(path)
        run_module("__main__", alter_argv=False)
    else:
        _search_first(os.path.dirname(os.path.realpath(path)))
        vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def _search_first(folder: str) -> None:
    """Puts `folder` in place of the entry that Python added for gradguard."""
    adds_none = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
    if not adds_none:
        sys.path[0] = folder


class _AfterTorchImport:
    """Importing torch first would make it miss a script's `os.environ["OMP_NUM_THREADS"] = ...`."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._searching = callback, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._callback()

        vars(spec.loader)["exec_module"] = execute_and_call
        return spec
