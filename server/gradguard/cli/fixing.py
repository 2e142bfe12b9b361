"""`--fix` and `--diff`."""

from __future__ import annotations

import difflib
import io
import os
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Run
from gradguard.analysis.baseline import Baseline
from gradguard.analysis.policy import apply_policy
from gradguard.cli.outcome import Outcome
from gradguard.cli.projects import Project
from gradguard.cli.terminal import printable, short_path
from gradguard.fixes import repairs
from gradguard.rules.finding import Finding
from gradguard.source.rewriting import NotReplaced, clear_abandoned, replace_files, rewritten, why_unwritable
from gradguard.source.text import SourceError


@dataclass(frozen=True)
class Change:
    path: Path
    before: bytes
    after: bytes


@dataclass
class Plan:
    groups: list[list[Change]] = field(default_factory=list)  # each is made whole or not at all
    refused: dict[Path, str] = field(default_factory=dict)  # with the cause
    crashes: list[Run] = field(default_factory=list)
    left_out: int = 0  # unsafe fixes

    @property
    def changes(self) -> list[Change]:
        return sorted((change for group in self.groups for change in group), key=lambda change: change.path)

    def patch(self) -> bytes:
        lines = []
        for change in self.changes:
            name = os.fsencode(short_path(change.path)) + b"\t"  # the tab ends a name that holds spaces
            before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
            for line in difflib.diff_bytes(difflib.unified_diff, before, after, name, name):
                lines.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
        return b"".join(lines)

    def write(self) -> None:
        for group in self.groups:
            try:
                replace_files({change.path: (change.before, change.after) for change in group})
            except NotReplaced as refusal:
                self.refuse(refusal.path, refusal.error, [change.path for change in group])
            else:
                for change in group:
                    print(f"Fixed {printable(short_path(change.path))}", file=sys.stderr)

    def refuse(self, path: Path, error: SourceError | OSError, group: Iterable[Path]) -> None:
        self.refused |= dict.fromkeys(group, f"not fixed: its fix also needs an edit in {short_path(path)}")
        self.refused[path] = f"not fixed: {error.message if isinstance(error, SourceError) else error.strerror}"


def clear_temporaries(projects: Sequence[Project]) -> None:
    for folder in {path.resolve().parent for project in projects for path in project.files}:
        clear_abandoned(folder)


def plan(
    projects: Sequence[Project],
    outcome: Outcome,
    piped: tuple[Path, bytes] | None,
    baselines: Mapping[Path, Baseline],
    *,
    unsafe: bool,
) -> Plan:
    result = Plan()
    for project in projects:
        if paths := [path for path in project.files if path in outcome.with_findings]:
            baseline = baselines[project.settings.baseline] if project.settings.baseline else None
            try:
                _plan_project(result, project, paths, piped, baseline, unsafe=unsafe)
            except Exception:
                result.crashes.append(Run(f"{project.root}:fixes", internal_error=traceback.format_exc()))
    return result


def _plan_project(
    result: Plan,
    project: Project,
    paths: list[Path],
    piped: tuple[Path, bytes] | None,
    baseline: Baseline | None,
    *,
    unsafe: bool,
) -> None:
    workspace, named = project.open(), set(project.files)
    unwritable: dict[Path, str] = {}

    def is_ours(path: Path) -> bool:
        """A fix may belong in a file that was not named, such as the one that sets `inplace=True`."""
        return path in named or not (piped or project.settings.excludes(path))

    def may_edit(path: Path) -> bool:
        if is_ours(path) and not piped and (cause := why_unwritable(path)):
            unwritable[path] = cause
        return is_ours(path) and path not in unwritable

    def wanted(finding: Finding) -> bool:
        kept = apply_policy([finding], project.settings, workspace.source)
        return is_ours(finding.place.path) and bool(baseline.new_among(kept, workspace.source) if baseline else kept)

    made = repairs(workspace, paths, unsafe=unsafe, wanted=wanted, may_edit=may_edit, count_left_out=True)
    result.left_out += made.left_out
    result.refused |= {path: f"not fixed: {cause}" for path, cause in unwritable.items()}
    for group in sorted(map(sorted, made.together)):
        changes = []
        try:
            for path in group:
                before, edits = piped[1] if piped else path.read_bytes(), made.edits[path]
                after = rewritten(before, workspace.source(path), [(edit.place, edit.text) for edit in edits])
                changes.append(Change(path, before, after))
        except (SourceError, OSError) as error:
            result.refuse(path, error, group)
        else:
            result.groups.append(changes)
