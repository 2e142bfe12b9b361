"""The Python environment whose packages the checked code imports."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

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
        return cls(python or next(filter(is_environment, _candidates(root)), None), settings.torch_version, root)

    @cached_property
    def search_path(self) -> tuple[Path, ...]:
        """Folders of installed packages, without the standard library or the project itself."""
        sites = self._site_folders()
        editable = [
            folder
            for site in sites
            for folder in _editable_folders(site)
            if not (self._root and folder.is_relative_to(self._root))
        ]
        return tuple(dict.fromkeys(sites + editable))

    @cached_property
    def torch_version(self) -> tuple[int, int] | None:
        names = (path.name for folder in self.search_path for path in sorted(folder.glob("torch-[0-9]*-info")))
        return self._torch_version or parse_version(next(names, "").removeprefix("torch-"))

    def _site_folders(self) -> list[Path]:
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


def _candidates(root: Path | None) -> Iterator[Path]:
    conda = [Path(prefix)] if (prefix := os.environ.get("CONDA_PREFIX")) else []
    if active := os.environ.get("VIRTUAL_ENV"):
        yield Path(active)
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
    pairs = (line.partition("=") for line in _lines(prefix / "pyvenv.cfg"))
    config = {key.strip(): value.strip() for key, _, value in pairs}
    if config.get("include-system-site-packages", "").lower() != "true" or "home" not in config:
        return []
    return _sites_beside(Path(config["home"]))


def _sites_beside(home: Path) -> list[Path]:
    """Those of the installation whose interpreter is in this folder."""
    return _sites_below(home.parent if home.name == "bin" else home)


def _editable_folders(site: Path) -> list[Path]:
    """The folders that `.pth` files add. Their `import` lines are not run."""
    lines = (line.strip() for file in sorted(site.glob("*.pth")) for line in _lines(file))
    return [(site / line).resolve() for line in lines if line and os.path.isdir(site / line)]


def _lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8-sig", "replace").splitlines()
    return []
