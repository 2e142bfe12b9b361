"""`--fix` and `--diff`."""

from __future__ import annotations

import difflib
import io
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Run
from gradguard.analysis.policy import apply_policy
from gradguard.cli.outcome import Outcome
from gradguard.cli.projects import Project
from gradguard.cli.terminal import printable, short_path
from gradguard.fixes import fix_all
from gradguard.rules.finding import Finding
from gradguard.source.rewriting import replace_file, rewritten
from gradguard.source.text import SourceError


@dataclass(frozen=True)
class Change:
    path: Path
    before: bytes
    after: bytes


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    refused: dict[Path, str] = field(default_factory=dict)  # with the cause
    crashes: list[Run] = field(default_factory=list)

    def patch(self) -> bytes:
        lines = []
        for change in self.changes:
            name = os.fsencode(short_path(change.path)) + b"\t"  # the tab ends a name that holds spaces
            before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
            for line in difflib.diff_bytes(difflib.unified_diff, before, after, name, name):
                lines.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
        return b"".join(lines)

    def write(self) -> None:
        for change in self.changes:
            try:
                replace_file(change.path, change.before, change.after)
            except (SourceError, OSError) as error:
                self.refuse(change.path, error)
            else:
                print(f"Fixed {printable(short_path(change.path))}", file=sys.stderr)

    def refuse(self, path: Path, error: SourceError | OSError) -> None:
        self.refused[path] = f"not fixed: {error.message if isinstance(error, SourceError) else error.strerror}"


def plan(projects: Sequence[Project], outcome: Outcome, piped: tuple[Path, bytes] | None, *, unsafe: bool) -> Plan:
    result = Plan()
    for project in projects:
        if paths := [path for path in project.files if path in outcome.with_findings]:
            try:
                _plan_project(result, project, paths, piped, unsafe=unsafe)
            except Exception:
                result.crashes.append(Run(f"{project.root}:fixes", internal_error=traceback.format_exc()))
    return result


def _plan_project(
    result: Plan, project: Project, paths: list[Path], piped: tuple[Path, bytes] | None, *, unsafe: bool
) -> None:
    workspace = project.open()

    def may_change(path: Path) -> bool:
        """A fix may belong in a file that was not named, such as the one that sets `inplace=True`."""
        return path in project.files or not (piped or project.settings.excludes(path))

    def wanted(finding: Finding) -> bool:
        return may_change(finding.place.path) and bool(apply_policy([finding], project.settings, workspace.source))

    for path, edits in sorted(fix_all(workspace, paths, unsafe=unsafe, wanted=wanted).items()):
        if not edits or not may_change(path):
            continue
        try:
            before = piped[1] if piped else path.read_bytes()
            after = rewritten(before, workspace.source(path), [(edit.place, edit.text) for edit in edits])
        except (SourceError, OSError) as error:
            result.refuse(path, error)
        else:
            result.changes.append(Change(path, before, after))
