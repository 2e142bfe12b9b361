"""Asks what jedi's inference could add: of the calls where the interpreter lost a tensor, how many can jedi follow?

    python -m benchmarks.inference FOLDER [--every N]

A call counts as followed if jedi infers a function of the project, or an instance of one of its classes.
"""

from __future__ import annotations

import argparse
import ast
import time
from pathlib import Path

import jedi
from gradguard.analysis import Workspace
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings
from gradguard.source.text import Place


def lost_calls(workspace: Workspace, path: Path) -> set[Place]:
    """The unknown calls that gave the tensors which this file writes to."""
    lost = (suspect.lost for suspect in workspace.suspects(path))
    return {found.place for found in lost if found and found.place and found.reason.startswith("a call of")}


def can_follow(project: jedi.Project, workspace: Workspace, place: Place) -> bool:
    source = workspace.source(place.path)
    calls = (node for node in ast.walk(source.parse()) if isinstance(node, ast.Call))
    callee = next((call.func for call in calls if source.place(call) == place), None)
    if callee is None:
        return False
    end = source.place(callee)
    names = jedi.Script(source.text, path=place.path, project=project).infer(end.end_line, end.end_column - 1)
    return any(name.module_path and name.module_path.is_relative_to(project.path) for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    args = parser.parse_args()
    root = args.folder.resolve()
    workspace, paths = Workspace(root, Settings(), Environment()), sorted(root.rglob("*.py"))[:: args.every]

    started = time.process_time()
    for path in paths:
        workspace.check(path)
    checking = time.process_time() - started
    writes = sum(len(workspace.suspects(path)) for path in paths)
    places = sorted(place for path in paths for place in lost_calls(workspace, path))

    started = time.process_time()
    project = jedi.Project(root)
    followed = sum(can_follow(project, workspace, place) for place in places)
    asking = time.process_time() - started
    print(
        f"{writes} writes; {len(places)} go to the result of an unknown call; jedi follows {followed} of those calls,"
        f" for {asking / checking:.0%} more CPU time"
    )


if __name__ == "__main__":
    main()
