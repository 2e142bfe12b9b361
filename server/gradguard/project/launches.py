"""The launches that a project writes down: in its settings, its debugger's configurations, its scripts and its docs."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from gradguard.project.files import Files
from gradguard.source.discovery import files_in_view
from gradguard.source.launch import Launch, Target, target_of
from gradguard.source.shell import commands, makefile_as_shell, page_as_shell

__all__ = ["Launch", "Launches", "may_hold_launches"]

_SCRIPTS = (".sh", ".bash", ".slurm", ".sbatch")
_MAKEFILES = ("Makefile", "makefile", ".mk")
_PAGES = (".md", ".rst", "README", "README.txt")
_DEBUGGER = ".vscode/launch.json"
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[\]}])')


def may_hold_launches(path: Path) -> bool:
    return path.as_posix().endswith((*_SCRIPTS, *_MAKEFILES, *_PAGES, _DEBUGGER))


class Launches:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._written: dict[Path, list[Launch]] = {}

    def all(self) -> list[Launch]:
        """The most trusted first, each once."""
        return self._all

    def of(self, script: Path) -> list[Launch]:
        return self._by_script.get(script, [])

    def changed(self, path: Path) -> bool:
        """A file or a folder was edited, made or removed. Says whether the launches are now different."""
        if "_all" not in vars(self):
            return False
        is_only_edited = os.path.isfile(path) and (path.suffix != ".py" or path in self._view)
        if is_only_edited and not may_hold_launches(path):
            return False
        before = self._all
        for known in [known for known in self._written if known == path or not path.name.endswith(_PAGES)]:
            del self._written[known]  # a script may call the one that changed
        for name in ("_all", "_by_script", "_view"):
            vars(self).pop(name, None)
        return self._all != before

    @cached_property
    def _view(self) -> list[Path]:
        root, wanted = self._files.root, (".py", *_SCRIPTS, *_MAKEFILES, *_PAGES)
        return files_in_view(root, self._files.settings, wanted) if root else []

    @cached_property
    def _all(self) -> list[Launch]:
        root = self._files.root
        found = [launch for launch in self._files.settings.launches if not root or launch.script.is_relative_to(root)]
        if root:
            found += self._in_debugger(root)
            for kinds in (_SCRIPTS, _MAKEFILES, _PAGES):
                for path in (path for path in self._view if path.name.endswith(kinds)):
                    if path not in self._written:
                        self._written[path] = list(self._in_text(root, path, []))
                    found += self._written[path]
        first: dict[object, Launch] = {}
        for launch in found:
            first.setdefault(launch[:3], launch)
        return list(first.values())

    @cached_property
    def _by_script(self) -> dict[Path, list[Launch]]:
        grouped = defaultdict(list)
        for launch in self._all:
            grouped[launch.script].append(launch)
        return dict(grouped)

    def _in_debugger(self, root: Path) -> Iterator[Launch]:
        text = self._files.data(root / _DEBUGGER) or "{}"
        try:
            listed = json.loads(_TRAILING_COMMA.sub(r"\1", _NOT_JSON.sub(r"\1", text)))["configurations"]
        except (ValueError, RecursionError, LookupError, TypeError):
            return  # VS Code shows what is wrong with its own file
        for entry in listed if isinstance(listed, list) else ():
            if not isinstance(entry, dict):
                continue
            given = entry.get("args", [])
            if isinstance(given, str):
                given = next(commands(f": {given}")).words[1:]
            start = ["-m", entry["module"]] if "module" in entry else [entry.get("program")]
            words = [entry.get("cwd", "."), "python", *start, *(given if isinstance(given, list) else ())]
            cwd, *words = (re.sub(r"\$\{workspace(Folder|Root)\}", lambda _: str(root), str(word)) for word in words)
            folder, target = root if "$" in cwd else Path(os.path.normpath(root / cwd)), target_of(words)
            if target and (launch := target.launch_in([folder], _DEBUGGER)) and launch.script.is_relative_to(root):
                yield launch

    def _in_text(self, root: Path, path: Path, arguments: list[str], start: Path | None = None) -> Iterator[Launch]:
        """`arguments` and `start` are those of the command that called this script."""
        text, is_page = self._files.data(path) or "", path.name.endswith(_PAGES)
        if not any(mark in text for mark in (".py", "-m ", ".sh")):
            return
        text = page_as_shell(text) if is_page else makefile_as_shell(text) if path.name.endswith(_MAKEFILES) else text
        # Nothing says where a script is started from: the nearest folder in which its paths make sense will do.
        folders = [*([start] if start else []), *(above for above in path.parents if above.is_relative_to(root))]
        for words, line in commands(text, [str(path), *arguments]):
            source = f"{path.relative_to(root).as_posix()}:{line}"
            if words[:1] == ["cd"] and len(words) == 2:
                folders[:0] = _existing(root, folders, words[1], is_folder=True)[:1]
            elif target := target_of(words):
                launch = target.launch_in(folders, source) or (self._anywhere(target, source) if is_page else None)
                is_command = not is_page or not words[0].endswith(".py") or words[0].startswith("./")
                if launch and is_command and launch.script.is_relative_to(root):
                    yield launch
            elif start is None and len(called := _called_script(words)) > 1:
                folder = next((folder for folder in folders if _existing(root, [folder], called[0])), None)
                for script in _existing(root, [folder], called[0]) if folder else ():
                    inner = self._in_text(root, script, called[1:], folder)
                    yield from (launch._replace(source=source) for launch in inner)

    def _anywhere(self, target: Target, source: str) -> Launch | None:
        """Docs often leave out the `cd`."""
        ending = "/" + target.names[0].removeprefix("./")
        found = [path for path in self._view if ending.endswith(path.name) and path.as_posix().endswith(ending)]
        return target.launch_in([found[0].parents[ending.count("/") - 1]], source) if len(found) == 1 else None


def _existing(root: Path, folders: list[Path], name: str, is_folder: bool = False) -> list[Path]:
    paths = (Path(os.path.normpath(folder / name)) for folder in folders)
    return [
        path for path in paths if path.is_relative_to(root) and (os.path.isdir if is_folder else os.path.isfile)(path)
    ]


def _called_script(words: list[str]) -> list[str]:
    """A shell script that a command starts, with its arguments."""
    words = words[1:] if words[:1] in (["bash"], ["sh"], ["sbatch"]) else words
    return words if words and words[0].endswith(_SCRIPTS) else []
