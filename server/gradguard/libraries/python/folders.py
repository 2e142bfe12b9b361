"""The project's folders, as a script sees them. What holds only data is left unknown: it differs between machines."""

from __future__ import annotations

import fnmatch
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from gradguard.interpreter.machine import Machine
from gradguard.libraries.invocation import invocation_of
from gradguard.limits import LIMITS
from gradguard.source.discovery import INSTALLED

SOURCE_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")


def absolute(m: Machine, path: str | Path) -> Path:
    """A script in `tools/` is often started from the root, so a path that is not beside it is looked for above."""
    folder, first = invocation_of(m).folder, next(iter(Path(path).parts), "")
    if not Path(path).is_absolute() and first not in ("", ".."):
        folder = next((above for above in (folder, *folder.parents) if first in (names_in(m, above) or ())), folder)
    return Path(os.path.normpath(folder / path))


def names_in(m: Machine, folder: Path) -> list[str] | None:
    return invocation_of(m).kept(("listing", folder), lambda: m.loader.list_folder(folder))


def is_file(m: Machine, path: Path) -> bool:
    return path.name in (names_in(m, path.parent) or ()) and names_in(m, path) is None


def is_elsewhere(m: Machine, name: str) -> bool:
    return any(name in names for _, _, names in walk(m, project_root(m)))


def holds_source(m: Machine, folder: Path) -> bool:
    names = names_in(m, folder) or []
    if len(names) > LIMITS.items:
        return False
    # JSON files alone are more often annotations or results than configuration.
    return any(name.endswith((".py", ".yaml", ".yml")) for name in names) or any(
        "__init__.py" in (names_in(m, folder / name) or ()) for name in names if "." not in name
    )


def walk(m: Machine, top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, nearest first, without hidden folders and environments."""
    pending, visited = deque([top]), 0
    while pending:
        if (visited := visited + 1) > LIMITS.folders:
            m.gap("limit", f"only {LIMITS.folders} folders under `{top.name}` were searched")
            return
        folder = pending.popleft()
        names = [name for name in names_in(m, folder) or () if not name.startswith(".")]
        if len(names) > LIMITS.items or "pyvenv.cfg" in names or "conda-meta" in names:
            continue
        inner = [n for n in names if not n.endswith(SOURCE_SUFFIXES) and names_in(m, folder / n) is not None]
        yield folder, inner, [name for name in names if name not in inner]
        pending += [folder / name for name in inner if name not in INSTALLED]


def matching(m: Machine, pattern: Path, recursive: bool) -> list[Path] | None:
    """What an absolute glob pattern matches. None unless that is code or configuration."""
    fixed = next(folder for folder in pattern.parents if not any(mark in str(folder) for mark in "*?["))
    if not pattern.name.endswith(SOURCE_SUFFIXES) and not holds_source(m, fixed):
        return None
    found = [fixed]
    for part in pattern.relative_to(fixed).parts:
        if part == "**" and recursive:
            found = [folder for top in found for folder, _, _ in walk(m, top)]
        else:
            found = [
                top / name for top in found for name in fnmatch.filter(names_in(m, top) or (), part) if name[0] != "."
            ]
    asked = found or [pattern] * (names_in(m, fixed) is not None)
    is_source = any(path.suffix in SOURCE_SUFFIXES and path.suffix != ".json" for path in asked)
    return sorted(found) if is_source else None


def project_root(m: Machine) -> Path:
    folder = invocation_of(m).folder
    return next((above for above in reversed(folder.parents) if names_in(m, above) is not None), folder)
