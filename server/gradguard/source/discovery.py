"""Finds projects and the files in them."""

from __future__ import annotations

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from gradguard.source.environment import is_environment
from gradguard.source.ignores import ignores_above
from gradguard.source.settings import Settings

SUFFIXES = (".py", ".ipynb")
INSTALLED = frozenset({"site-packages", "dist-packages"})
_SKIPPED = frozenset({"__pycache__", "__pypackages__", "node_modules", *INSTALLED})
# A folder that is not marked as a project may be a download folder with anything below it.
_UNMARKED_ENTRIES = 20_000


def project_root(path: Path, named: Path | None = None) -> Path:
    """The folder whose files are in view of this file or folder. `named` is the folder in which it was found."""
    is_folder = os.path.isdir(path)
    folder = path if is_folder else path.parent
    for parent in (folder, *folder.parents):
        if _is_shared(parent):
            break
        if _is_marked(parent):
            return parent
    if named and not _is_shared(named):
        return named
    if is_folder or not (top := _top_package(folder)):
        return folder
    return top if _is_shared(top.parent) else top.parent


def import_root(path: Path) -> Path:
    """The folder from which a file is imported: above its top package, which may be above its project's root."""
    top = _top_package(path.parent)
    return top.parent if top else path.parent


def python_files(folder: Path, settings: Settings) -> list[Path]:
    """The scripts and notebooks that are in view in a project's root, sorted."""
    return sorted(files_in_view(folder, settings, SUFFIXES))


def files_in_view(folder: Path, settings: Settings, suffixes: tuple[str, ...]) -> list[Path]:
    """Nearest first."""
    entries = 0 if _is_shared(folder) else None if _is_marked(folder) else _UNMARKED_ENTRIES
    return list(walk(folder, settings, entries=entries, suffixes=suffixes))


def walk(
    folder: Path,
    settings: Settings,
    *,
    suffixes: tuple[str, ...] = SUFFIXES,
    entries: int | None = None,
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[Path]:
    """Scripts and notebooks below a folder, nearest first. Opens no more folders once it has seen `entries` names.

    Leaves out what is hidden, ignored, excluded or installed, and follows no link to a folder.
    """
    if settings.excludes(folder, is_folder=True):
        settings = Settings()
    queue = deque([(folder, ignores_above(folder, project_root(folder)))])
    seen = 0
    while queue and (entries is None or seen <= entries):
        parent, inherited = queue.popleft()
        try:
            with os.scandir(parent) as listing:
                children = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if on_error:
                on_error(error)
            continue
        seen += len(children)
        ignores = inherited.entering(parent)
        for child in children:
            is_folder = child.is_dir(follow_symlinks=False)
            is_wanted = child.name not in _SKIPPED if is_folder else child.name.endswith(suffixes)
            if not is_wanted or child.name.startswith("."):
                continue
            path = parent / child.name
            if ignores.match(path, is_folder=is_folder) or settings.excludes(path, is_folder=is_folder):
                continue
            if is_folder and not is_environment(path):
                queue.append((path, ignores))
            elif os.path.isfile(path):
                yield path


def _top_package(folder: Path) -> Path | None:
    top = None
    for parent in (folder, *folder.parents):
        if not _is_package(parent) or _is_shared(parent):
            break
        top = parent
    return top


def _is_package(folder: Path) -> bool:
    return os.path.exists(folder / "__init__.py")


def _is_marked(folder: Path) -> bool:
    if any(os.path.exists(folder / name) for name in ("pyproject.toml", ".git", "setup.cfg")):
        return True
    # Inside a package, `setup` is the name of an ordinary module.
    return os.path.exists(folder / "setup.py") and not _is_package(folder)


def _is_shared(folder: Path) -> bool:
    """Whether unrelated things lie side by side there, so that it is nobody's project."""
    return folder.name in INSTALLED or folder in _home_and_temp() or folder == folder.parent


@cache
def _home_and_temp() -> frozenset[Path]:
    return frozenset(Path(os.path.expanduser(name)).resolve() for name in ("~", tempfile.gettempdir(), "/tmp"))
