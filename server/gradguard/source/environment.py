"""The Python environment whose packages the checked code imports."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from gradguard.source.editables import Editables, text_of
from gradguard.source.settings import Settings, parse_version

_log = logging.getLogger(__name__)


class Environment:
    """`python` is an interpreter or an environment's folder; None is the running interpreter.

    A virtual or conda environment is read and never run, since it may have come with the checked project.
    """

    def __init__(
        self, python: Path | None = None, torch_version: tuple[int, int] | None = None, root: Path | None = None
    ) -> None:
        self.python, self._torch_version, self._root = python, torch_version, root
        self.problem: str | None = None  # once `search_path` was read: why `python` could not be used

    @classmethod
    def for_project(cls, root: Path | None, settings: Settings, python: Path | None = None) -> Environment:
        """`python` if given, else the active environment, else the nearest `.venv`, else the running one."""
        found = (folder for folder in _candidates(root) if is_environment(folder) and not _holds_only_a_tool(folder))
        return cls(python or next(found, None), settings.torch_version, root)

    @cached_property
    def search_path(self) -> tuple[Path, ...]:
        """Folders of installed packages, without the standard library or the project itself."""
        own = (self._root, self._root / "src") if self._root else ()
        added = (folder for folder in self._editables.folders if folder not in own)
        return tuple(dict.fromkeys([*self._sites, *added]))

    @property
    def redirects(self) -> Mapping[str, Path]:
        """Top-level modules that are installed as editable by name: where each lies, without `.py`."""
        return self._editables.modules

    @cached_property
    def torch_version(self) -> tuple[int, int] | None:
        names = (path.name for folder in self.search_path for path in sorted(folder.glob("torch-[0-9]*-info")))
        return self._torch_version or parse_version(next(names, "").removeprefix("torch-"))

    @cached_property
    def _editables(self) -> Editables:
        return Editables(self._sites)

    @cached_property
    def _sites(self) -> list[Path]:
        if self.python is None or (self.python == Path(sys.executable) and not sys.flags.no_site):
            return _sites_among(sys.path)
        for prefix in (self.python, *self.python.parents[:2]):
            if is_environment(prefix) and (prefix == self.python or self.python.is_file()):
                return _sites_below(prefix) + _inherited_sites(prefix)
        import jedi

        try:
            return _sites_among(jedi.create_environment(str(self.python), safe=False).get_sys_path())
        except (jedi.InvalidPythonEnvironment, jedi.InternalError, OSError) as error:
            _log.info("jedi cannot ask %s: %s", self.python, error)
        # jedi's helper does not start under a Python before 3.10.
        if self.python.is_file() and self.python.name.startswith("python"):
            return _sites_beside(self.python.resolve().parent)
        self.problem = f"{self.python} is neither a Python interpreter nor an environment's folder"
        return []


def is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def _holds_only_a_tool(folder: Path) -> bool:
    """Whether it was made to run gradguard, as by pre-commit or `uv run --with`, and not to run the project."""
    return os.path.realpath(folder) == os.path.realpath(sys.prefix) and Environment(folder).torch_version is None


def _candidates(root: Path | None) -> Iterator[Path]:
    conda = [Path(prefix)] if (prefix := os.environ.get("CONDA_PREFIX")) else []
    if active := os.environ.get("VIRTUAL_ENV"):
        yield Path(active)
        # An environment that a hook runner has activated hides the user's, which is still on PATH.
        folders = (Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder))
        yield from (folder for folder in folders if os.path.exists(folder / "pyvenv.cfg"))
    # Conda activates `base` in every shell, so that one is not the user's choice.
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":
        yield from conda
    if root:
        yield from (folder / ".venv" for folder in (root, *root.parents))
    yield from conda


def _sites_among(entries: Iterable[str]) -> list[Path]:
    return [Path(entry).resolve() for entry in entries if entry.endswith("-packages")]


def _sites_below(prefix: Path) -> list[Path]:
    patterns = ("lib*/*/site-packages", "Lib/site-packages", "local/lib/*/dist-packages", "lib/*/dist-packages")
    return [site.resolve() for pattern in patterns for site in sorted(prefix.glob(pattern))]


def _inherited_sites(prefix: Path) -> list[Path]:
    pairs = (line.partition("=") for line in text_of(prefix / "pyvenv.cfg").splitlines())
    config = {key.strip(): value.strip() for key, _, value in pairs}
    if config.get("include-system-site-packages", "").lower() != "true" or "home" not in config:
        return []
    return _sites_beside(Path(config["home"]))


def _sites_beside(home: Path) -> list[Path]:
    """Those of the installation whose interpreter is in this folder."""
    return _sites_below(home.parent if home.name == "bin" else home)
