"""The flags that say how a project is run, which several commands share."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gradguard.analysis.cache.store import Store, users_store
from gradguard.cli.projects import Project, ProjectFinder
from gradguard.rules import RULES
from gradguard.source.launch import FLAG
from gradguard.source.settings import Settings, load_settings, parse_launches


class UsageError(Exception):
    pass


def add_project_flags(add: Callable[..., object]) -> None:
    add("--python", metavar="PATH", help="the interpreter or environment that has the code's packages")
    add(FLAG, action="append", metavar="COMMAND", help='how training is started, such as "train.py --config a.yaml"')
    add("--no-cache", action="store_true", help="neither use nor keep results on disk")


def chosen_store(args: argparse.Namespace) -> Store | None:
    return None if args.no_cache else users_store()


def project_settings(args: argparse.Namespace, root: Path) -> Settings:
    written = load_settings(root, RULES)
    return replace(written, launches=parse_launches(args.launch or (), Path.cwd(), FLAG) + written.launches)


def project_finder(args: argparse.Namespace) -> ProjectFinder:
    return ProjectFinder(
        lambda root: project_settings(args, root),
        named_python(args.python),
        force_exclude=False,
        store=chosen_store(args),
    )


def named_python(name: str | None) -> Path | None:
    if name is None:
        return None
    found = name if os.path.exists(name) else shutil.which(name)
    if found is None:
        raise UsageError(f"--python: {name}: no such interpreter or environment")
    # Not resolved: a virtual environment's interpreter is a link to one outside it.
    return Path(os.path.abspath(found))


def check_python(args: argparse.Namespace, projects: Iterable[Project]) -> None:
    for project in projects if args.python else ():
        if not project.environment.search_path and project.environment.problem:
            raise UsageError(f"--python: {project.environment.problem}")
