"""`gradguard coverage`."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gradguard.analysis import Coverage, Workspace
from gradguard.cli import CLEAN, COULD_NOT_RUN, FINDINGS, reasons, workers
from gradguard.cli.project_flags import UsageError, add_project_flags, check_python, project_finder
from gradguard.cli.projects import Project, absolute
from gradguard.cli.terminal import complain, count, printable, short_path
from gradguard.source.missing import missing_package
from gradguard.source.settings import SettingsError
from gradguard.source.text import SourceError

_MOST_LAUNCHES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files or folders (default: .)")
    add("--format", "--output-format", choices=["text", "json"], default="text", help="default: text")
    add("--fail-under", type=_percentage, metavar="PERCENT", help="exit with 1 if a smaller share was followed")
    add_project_flags(add)


def main(args: argparse.Namespace) -> int:
    workers.relax_collector()
    try:
        finder = project_finder(args)
        projects = finder.find([absolute(path) for path in args.paths or ["."]])
        check_python(args, projects)
    except (UsageError, SettingsError) as error:
        complain(str(error))
        return COULD_NOT_RUN
    skipped: dict[Path, str] = {}
    found = [pair for project in projects for pair in _backwards(project, skipped)]
    if args.format == "json":
        print(json.dumps([_as_data(*pair) for pair in found], indent=2))
    else:
        sys.stdout.writelines(f"{line}\n" for pair in found for line in _as_lines(*pair))
    sys.stdout.flush()
    for path, cause in sorted((finder.unreadable | skipped).items()):
        complain(f"{short_path(path)}: {cause}")
    statuses = Counter(backward.status for _, backward in found)
    share = 100 * statuses["followed"] / len(found) if found else 0
    print(
        f"Followed {statuses['followed']} of {count(len(found), 'backward call')} ({share:.0f}%): "
        f"{statuses['partly']} in part, {statuses['not-reached']} not reached.",
        file=sys.stderr,
    )
    return COULD_NOT_RUN if finder.unreadable else FINDINGS if share < (args.fail_under or 0) else CLEAN


def _backwards(project: Project, skipped: dict[Path, str]) -> Iterator[tuple[Workspace, Coverage]]:
    workspace = project.open()
    for path in project.files:
        try:
            yield from ((workspace, backward) for backward in workspace.coverage(path))
        except SourceError as error:
            skipped[path] = f"skipped: {error.message}"


def _as_data(workspace: Workspace, backward: Coverage) -> dict[str, object]:
    return {
        **reasons.located(workspace, backward.place),
        "status": backward.status,
        "launches": backward.launches,
        "models": backward.models,
        "reasons": [reasons.as_data(workspace, reason, backward.place) for reason in backward.reasons],
    }


def _as_lines(workspace: Workspace, backward: Coverage) -> Iterator[str]:
    status = {"followed": "followed", "partly": "partly followed", "not-reached": "not reached"}[backward.status]
    models = f", through {', '.join(backward.models)}" if backward.models else ""
    yield f"{reasons.where(workspace, backward.place)}: {status}{printable(models)}"
    yield from (f"  by {printable(launch)}" for launch in backward.launches[:_MOST_LAUNCHES])
    if more := backward.launches[_MOST_LAUNCHES:]:
        yield f"  and by {len(more)} more"
    yield from (reasons.as_line(workspace, reason, backward.place) for reason in backward.reasons)
    if packages := sorted({missing_package(it.reason) for it in backward.reasons} - {""}):
        yield f"  help: install {printable(', '.join(packages))}, or name the right environment with --python"


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 to 100, not {text!r}")
