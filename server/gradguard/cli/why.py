"""`gradguard why`."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.cli import CLEAN, COULD_NOT_RUN, reasons, workers
from gradguard.cli.project_flags import UsageError, add_project_flags, check_python, project_finder
from gradguard.cli.projects import absolute
from gradguard.cli.terminal import complain, short_path
from gradguard.source.notebooks import Notebook
from gradguard.source.settings import SettingsError
from gradguard.source.text import Place, SourceError

_POSITION = re.compile(r"(?P<file>.+?)(?::cell[ _]?(?P<cell>\d{1,9}))?:(?P<line>\d{1,9})(?::\d+)?:?")
_HEADINGS = {
    "fails": "fails",
    "safe": "is safe, in every run that gets there",
    "unknown": "is not known to be safe",
    "no-write": "has no write, step or backward",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("position", metavar="FILE:LINE", help="in a notebook, FILE:cell N:LINE")
    parser.add_argument("--format", "--output-format", choices=["text", "json"], default="text", help="default: text")
    add_project_flags(parser.add_argument)


def main(args: argparse.Namespace) -> int:
    workers.relax_collector()
    try:
        workspace, place = _open(args)
        answer = workspace.why(place.path, place.line)
    except (UsageError, SettingsError) as error:
        complain(str(error))
        return COULD_NOT_RUN
    except SourceError as error:
        complain(f"{args.position}: {error.message}")
        return COULD_NOT_RUN
    if args.format == "json":
        listed = [reasons.as_data(workspace, reason, place) for reason in answer.reasons]
        listed = [reason | {"kind": "finding"} for reason in listed] if answer.verdict == "fails" else listed
        print(json.dumps({"verdict": answer.verdict, "reasons": listed}, indent=2))
    else:
        print(f"{reasons.where(workspace, place)} {_HEADINGS[answer.verdict]}{':' if answer.reasons else '.'}")
        for reason in answer.reasons:
            print(reasons.as_line(workspace, reason, place))
    return CLEAN


def _open(args: argparse.Namespace) -> tuple[Workspace, Place]:
    position = _POSITION.fullmatch(args.position)
    if position is None:
        raise UsageError(f"{args.position}: expected FILE:LINE, such as train.py:42")
    path, line = absolute(position["file"]), int(position["line"])
    project = project_finder(args).project_of(path)
    check_python(args, [project])
    workspace = project.open()
    source = workspace.source(path)
    lines = list(range(1, len(source.lines) + 1))
    if isinstance(source, Notebook) and position["cell"]:
        lines = [number for number in lines if source.locate(_at(path, number))[0] + 1 == int(position["cell"])]
    if not 0 < line <= len(lines):
        within = f"cell {position['cell']} of " if position["cell"] else ""
        raise UsageError(f"{within}{short_path(path)} has no line {line}")
    return workspace, _at(path, lines[line - 1])


def _at(path: Path, line: int) -> Place:
    return Place(path, line, 1, line, 1)
