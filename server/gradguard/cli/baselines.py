"""Takes the accepted findings out of an outcome, and `--update-baseline`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gradguard.analysis.baseline import Baseline, Known, tally
from gradguard.analysis.policy import UNUSED_SUPPRESSION
from gradguard.cli.outcome import Outcome
from gradguard.cli.project_flags import UsageError
from gradguard.cli.projects import Project
from gradguard.cli.sources import Sources
from gradguard.cli.terminal import count, printable, short_path
from gradguard.rules.finding import Finding


class Baselines:
    """Those of the projects, which may share one. Raises BaselineError, before anything is analysed."""

    def __init__(self, projects: Sequence[Project], *, update: bool, report_unused: bool) -> None:
        self._projects, self._update, self._report_unused = projects, update, report_unused
        files = dict.fromkeys(filter(None, (project.settings.baseline for project in projects)))
        if update and projects and not files:
            raise UsageError("--update-baseline needs --baseline FILE, or the setting `baseline`")
        self.by_file = {file: Baseline.read(file, may_be_missing=update) for file in files}

    def apply(self, outcome: Outcome, sources: Sources) -> None:
        for file, baseline in self.by_file.items():
            projects = [project for project in self._projects if project.settings.baseline == file]
            findings = [it for it in outcome.findings if outcome.found_in[it.place].settings.baseline == file]
            accepted = set(findings) - set(self._new(baseline, projects, findings, outcome, sources))
            outcome.findings = [finding for finding in outcome.findings if finding not in accepted]
            outcome.accepted += len(accepted)

    def _new(
        self, baseline: Baseline, projects: list[Project], findings: list[Finding], outcome: Outcome, sources: Sources
    ) -> list[Finding]:
        settings = {
            Path(os.path.realpath(path)): project.settings
            for project in projects
            for path in project.files
            if path in outcome.whole
        }

        def was_sought(kind: Known) -> bool:
            if (own := settings.get(kind.path)) is None:
                return False
            is_looked_for = self._report_unused or kind.rule != UNUSED_SUPPRESSION or kind.rule in own.extend_select
            return is_looked_for and own.reports(kind.rule, kind.path)

        found = tally(findings, sources.read)
        gone = baseline.gone(found, was_sought)
        if self._update:
            added = found - baseline.counts
            baseline = baseline.replaced((baseline.counts - gone) | found)
            name, held = printable(short_path(baseline.file)), count(baseline.counts.total(), "finding")
            print(f"{name} holds {held}: {added.total():,} added, {gone.total():,} removed.", file=sys.stderr)
        else:
            outcome.no_longer_found += gone.total()
        return baseline.new_among(findings, sources.read)
