"""Analyses a file as if some texts were replaced, for the proof of a fix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gradguard.analysis.outcomes import Outcomes
from gradguard.analysis.planning import Plan
from gradguard.project.scripts import Scripts
from gradguard.rules.finding import Finding
from gradguard.source.text import SourceError


@dataclass(frozen=True)
class Trial:
    """The analysis of a file with some texts replaced, to compare with another trial."""

    findings: tuple[Finding, ...]
    unknowns: int
    failed: bool  # a text does not parse, or a run ended early
    # By entry point: a digest of the values that reach a loss or leave the tape. It is the same for
    # in-place and out-of-place forms, clones and detaches, unless some alias then reads other values.
    values: dict[str, tuple[int, ...]]
    # By entry point, then by backward in the order they ran: (digest of the loss, leaves it reaches).
    reach: dict[str, tuple[tuple[int, frozenset[int]], ...]]
    # By entry point: the leaves that some optimizer stepped while they had a gradient.
    stepped: dict[str, frozenset[int]]


class Trials:
    def __init__(
        self,
        scripts: Scripts,
        traced: Outcomes,
        plan: Callable[[Path, Outcomes, bool], Plan],
        findings: Callable[[Plan], tuple[Finding, ...]],
    ) -> None:
        self._index, self._traced, self._plan, self._findings = scripts.index, traced, plan, findings

    def run(self, path: Path, texts: Mapping[Path, str]) -> Trial:
        files, callers = self._index.files, self._index.ready
        before = {changed: (files.open.get(changed), files.parsed(changed)) for changed in texts}
        outcomes = self._traced.fork() if texts else self._traced
        try:
            # The same entry points run as without the change, although it may remove the write that chose them.
            baseline = self._plan(path, self._traced, callers)
            for changed, text in texts.items():
                files.set_text(changed, text)
                self._index.changed(changed, on_disk=False)
                files.survey(changed)
            plan = self._plan(path, outcomes, callers) if texts else baseline
            ran = [outcomes.get(entry) for entry in baseline.ran]
            return Trial(
                self._findings(plan),
                sum(len(outcome.run.unknowns) for outcome in ran),
                any(
                    outcome.run.internal_error or outcome.run.budget_hit > baseline.ran[outcome.entry].run.budget_hit
                    for outcome in ran
                ),
                {outcome.run.name: outcome.transcript.values for outcome in ran},
                {outcome.run.name: outcome.transcript.reach for outcome in ran},
                {outcome.run.name: outcome.transcript.stepped for outcome in ran},
            )
        except SourceError:
            return Trial((), 0, True, {}, {}, {})
        finally:
            for changed, (source, survey) in before.items():
                files.restore(changed, source, survey)
                self._index.changed(changed, on_disk=False)
