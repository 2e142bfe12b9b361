"""What one pass over the files came to: their reports merged, with the user's policy applied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Report, Run
from gradguard.analysis.policy import INVALID_SYNTAX, UNUSED_SUPPRESSION, apply_policy, unused_suppressions
from gradguard.cli import workers
from gradguard.cli.projects import Project
from gradguard.cli.sources import Sources
from gradguard.cli.terminal import Progress
from gradguard.rules.finding import Finding
from gradguard.source.notebooks import Notebook
from gradguard.source.settings import SEVERITIES
from gradguard.source.text import Place, SourceError


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    with_findings: set[Path] = field(default_factory=set)  # the files through which their stories pass
    found_in: dict[Place, Project] = field(default_factory=dict)  # for each finding
    whole: set[Path] = field(default_factory=set)  # the files that parsed, and met no internal error
    accepted: int = 0  # findings that a baseline holds, which are left out of `findings`
    no_longer_found: int = 0  # of a baseline's
    runs: dict[str, Run] = field(default_factory=dict)
    backwards: Counter[str] = field(default_factory=Counter)  # by how far each was followed
    checked: int = 0
    unparsed: int = 0
    unparsed_cells: int = 0
    refused: dict[Path, str] = field(default_factory=dict)  # unreadable or past a limit, with the cause
    unfixed: dict[Path, str] = field(default_factory=dict)  # could not take their fixes, with the cause

    @property
    def has_alarms(self) -> bool:
        return any(finding.severity != "information" for finding in self.findings)


def analyse(projects: Sequence[Project], sources: Sources, *, jobs: int, report_unused: bool) -> Outcome:
    files = [(project, path) for project in projects for path in project.files]
    outcome = Outcome()
    with closing(Progress(len(files))) as progress, closing(workers.reports(projects, jobs)) as reports:
        for (project, path), report in zip(files, reports, strict=True):
            wants_unused = report_unused or UNUSED_SUPPRESSION in project.settings.extend_select
            findings = _count(outcome, path, report, sources, report_unused=wants_unused)
            kept = apply_policy(findings, project.settings, sources.read)
            outcome.findings += kept
            for finding in kept:
                if finding.place.path == path or finding.place not in outcome.found_in:
                    outcome.found_in[finding.place] = project
            if any(finding.rule != INVALID_SYNTAX for finding in kept):
                outcome.with_findings.add(path)
            progress.advance()
    outcome.findings = _distinct(outcome.findings)
    return outcome


def syntax_finding(path: Path, error: SourceError) -> Finding:
    place = Place(path, error.line, error.column, error.line, error.column + 1)
    return Finding(INVALID_SYNTAX, "error", error.message, place)


def _count(outcome: Outcome, path: Path, report: Report, sources: Sources, *, report_unused: bool) -> list[Finding]:
    """Adds a report to the totals, and gives the file's findings of every kind."""
    for run in report.runs:
        outcome.runs.setdefault(run.name, run)
    try:
        if error := sources.error(path) or report.error:
            raise error
        source = sources.read(path) if report_unused or path.suffix == ".ipynb" else None
    except SourceError as error:
        if not error.syntax:
            outcome.refused[path] = error.message
            return []
        outcome.unparsed += 1
        return [syntax_finding(path, error)]
    outcome.checked += 1
    outcome.backwards.update(backward.status for backward in report.backwards)
    findings = list(report.findings)
    broken_cells = source.errors if isinstance(source, Notebook) else []
    outcome.unparsed_cells += len(broken_cells)
    findings += [syntax_finding(path, error) for error in broken_cells]
    if not broken_cells and not any(run.internal_error for run in report.runs):
        outcome.whole.add(path)
    # A comment may be there for a finding that an incomplete analysis missed.
    is_complete = path in outcome.whole and not any(run.budget_hit for run in report.runs)
    if source and report_unused and is_complete:
        findings += unused_suppressions(findings, source)
    return findings


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """A story that passes through several files is in the report of each. The most severe telling stays."""
    best: dict[tuple[Place, str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        # One comment may name several unused rules.
        detail = finding.message if finding.rule == UNUSED_SUPPRESSION else ""
        best.setdefault((finding.place, finding.rule, detail), finding)
    return [best[key] for key in sorted(best)]
