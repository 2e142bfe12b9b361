"""Decides what to analyse after each change, and in which order."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gradguard.analysis import Preview, Report, Workspace
from gradguard.analysis.policy import apply_policy
from gradguard.lsp.closed_files import ClosedFiles
from gradguard.lsp.documents import Document, Layout
from gradguard.lsp.options import Setup
from gradguard.lsp.projects import Projects
from gradguard.lsp.worker import Priority, Worker
from gradguard.rules.finding import Finding
from gradguard.rules.story import Story
from gradguard.source.notebooks import Notebook

if TYPE_CHECKING:
    from gradguard.fixes import Fix

log = logging.getLogger(__name__)


class Omission(Enum):
    """Why a file's lack of findings says little."""

    UNPARSED = "Left out for a syntax error"
    UNREADABLE = "Left out as unreadable or too large"
    CELLS = "With cells that do not parse"
    CUT_SHORT = "Analysed only in part"


@dataclass(frozen=True)
class Checked:
    """The findings whose stories pass through one file."""

    path: Path
    document: Document | None  # the version that was checked, if the file is open
    findings: tuple[Finding, ...] = ()
    layouts: Mapping[Path, Layout] = field(default_factory=dict)
    omission: Omission | None = None
    # Of a check that is still going on: the file's earlier squiggles stay, but for those of these stories.
    outdated: frozenset[Story] | None = None


class Checker:
    """Any thread may report a change. `check`, `follow` and `fixes_for` are for jobs on the worker."""

    def __init__(self, worker: Worker, deliver: Callable[[Checked], None], warn: Callable[[str], None]) -> None:
        self._worker, self._deliver, self._warn = worker, deliver, warn
        self.projects = Projects(worker.interrupted, warn)
        # Since the last change. The event loop reads it for hovers.
        self.known_fixes: dict[Finding, list[Fix]] = {}
        self._closed = ClosedFiles(self.projects, lambda path: deliver(Checked(path, None)))
        self._failed_runs: set[str] = set()

    def configured(self, setup: Setup) -> None:
        self._change(partial(self._reset, setup), "setup")

    def edited(self, document: Document) -> None:
        self._change(partial(self._put, document), document.path)

    def closed(self, path: Path) -> None:
        self._change(partial(self._remove, path), path)

    def changed_on_disk(self, paths: list[Path], *, rearranged: bool) -> None:
        """`rearranged`: some file or folder may have come or gone."""
        self._change(partial(self._reread, paths, rearranged), None)

    def follow_workspace(self, whole: bool) -> None:
        """Whether to keep the findings of every file up to date, or only of the open ones."""
        self._change(partial(self._closed.follow_all, whole), "mode")

    def check(self, path: Path, *, typing: bool = False, infer: bool = True) -> Checked:
        """While the user is `typing`, findings are delivered as they come."""
        workspace, document = self.projects.workspace(path), self.projects.documents.get(path)
        if workspace.settings.excludes(path):
            return Checked(path, document)
        callers = workspace.ready or document is None
        preview = partial(self._preview, workspace, path) if typing else None
        report = workspace.check(path, callers=callers, infer=infer, preview=preview)
        if not callers:
            self._worker.submit(Priority.SCAN, partial(self._scan, path), ("scan", workspace.root))
        for run in report.runs:
            for complaint in run.complaints:
                self._warn(complaint)
            if run.internal_error and run.name not in self._failed_runs:
                self._failed_runs.add(run.name)
                log.error("Internal error in %s, which is left unchecked\n%s", run.name, run.internal_error)
        return replace(
            self._checked(workspace, path, report.findings), omission=self._omission(workspace, path, report)
        )

    def follow(self, path: Path) -> Checked:
        """Checks a file of the workspace, and keeps its findings up to date although it is not open."""
        if path in self.projects.documents:
            self.projects.workspace(path).scan()
        checked = self._publish(path)
        self._closed.follow(path)
        return checked

    def fixes_for(self, workspace: Workspace, finding: Finding) -> list[Fix]:
        if finding not in self.known_fixes:
            try:
                from gradguard.fixes import fixes_for  # loads libcst, which is slow

                self.known_fixes[finding] = fixes_for(workspace, finding)
            except Exception:
                log.exception("No fix could be made for %s", finding.place)
                self.known_fixes[finding] = []
        return self.known_fixes[finding]

    def _change(self, apply: Callable[[], None], subject: object) -> None:
        def job() -> None:
            self.known_fixes = {}
            apply()
            self._worker.submit(Priority.WORKSPACE, self._sweep, "sweep")

        self._worker.submit(Priority.CHANGE, job, subject and ("change", subject))
        self._worker.submit(Priority.TIDY, gc.collect, "collect")

    def _checked(self, workspace: Workspace, path: Path, found: Iterable[Finding]) -> Checked:
        findings = apply_policy(found, workspace.settings, workspace.source)
        if file := workspace.settings.baseline:
            findings = self.projects.baseline(file).new_among(findings, workspace.source)
        paths = {finding.place.path for finding in findings}
        paths |= {related.place.path for finding in findings for related in finding.related}
        layouts = self.projects.layouts(workspace, paths) if findings else {}
        return Checked(path, self.projects.documents.get(path), tuple(findings), layouts)

    def _preview(self, workspace: Workspace, path: Path, preview: Preview) -> None:
        self._deliver(replace(self._checked(workspace, path, preview.findings), outdated=preview.outdated))

    def _omission(self, workspace: Workspace, path: Path, report: Report) -> Omission | None:
        if report.error:
            return Omission.UNPARSED if report.error.syntax else Omission.UNREADABLE
        if path.suffix == ".ipynb" or self.projects.is_behind(path):
            source = self.projects.layouts(workspace, [path])[path].source
            if not isinstance(source, Notebook):
                return Omission.UNPARSED
            if source.errors or self.projects.is_behind(path):
                return Omission.CELLS
        return Omission.CUT_SHORT if any(run.budget_hit or run.internal_error for run in report.runs) else None

    def _reset(self, setup: Setup) -> None:
        self.projects.reset(setup)
        self._closed.rearranged()
        self._queue(self.projects.documents)

    def _put(self, document: Document) -> None:
        # Asked before and after, because the edit may add or remove an import.
        dependants = self._dependants(document.path)
        self._worker.submit(Priority.EDITED, partial(self._refresh, document.path), ("check", document.path))
        self._worker.submit(Priority.FORESIGHT, partial(self._prepare_hovers, document.path), "hovers")
        self.projects.put(document)
        self._closed.changed([document.path])
        self._queue(dependants | self._dependants(document.path))

    def _remove(self, path: Path) -> None:
        dependants = self._dependants(path)
        self.projects.remove(path)
        self._closed.changed([path])
        self._queue(dependants | self._dependants(path))

    def _reread(self, paths: list[Path], rearranged: bool) -> None:
        self.projects.changed_on_disk(paths)
        self._closed.changed(paths)
        if self.projects.forget_baselines(paths) or rearranged:
            self._closed.rearranged()
        # A new file may be a module that was missing, so `depends_on` cannot know who cares.
        self._queue(self.projects.documents)

    def _dependants(self, changed: Path) -> set[Path]:
        return {path for path in self.projects.documents.keys() - {changed} if self.projects.depends_on(path, changed)}

    def _queue(self, paths: Iterable[Path]) -> None:
        for path in sorted(paths):
            self._worker.submit(Priority.DEPENDANT, partial(self._refresh, path), ("check", path))

    def _refresh(self, path: Path) -> None:
        if path in self.projects.documents:
            self._publish(path, typing=True)

    def _sweep(self) -> None:
        if path := self._closed.next_stale():
            self._publish(path)
            self._worker.submit(Priority.WORKSPACE, self._sweep, "sweep")

    def _publish(self, path: Path, *, typing: bool = False) -> Checked:
        try:
            checked = self.check(path, typing=typing)
        except Exception:
            log.exception("Internal error while checking %s", path)
            checked = Checked(path, self.projects.documents.get(path), omission=Omission.CUT_SHORT)
        self._deliver(checked)
        self._closed.checked(path, has_findings=bool(checked.findings))
        if typing:
            self._worker.submit(Priority.IDLE, partial(self._revise, checked), ("revise", path))
        elif checked.findings and checked.document:
            self._worker.submit(Priority.IDLE, partial(self._prepare_fixes, path), ("fixes", path))
        return checked

    def _scan(self, path: Path) -> None:
        workspace = self.projects.workspace(path)
        workspace.scan()
        self._queue(each for each in self.projects.documents if self.projects.workspace(each) is workspace)

    def _revise(self, typed: Checked) -> None:
        """The last stage, in a pause: what is too slow to follow each keystroke."""
        if self.projects.documents.get(typed.path) is typed.document:
            self._publish(typed.path)

    def _prepare_hovers(self, path: Path) -> None:
        if path in self.projects.documents and not (workspace := self.projects.workspace(path)).settings.excludes(path):
            workspace.prepare_inspection(path)

    def _prepare_fixes(self, path: Path) -> None:
        """So that the lightbulb comes at once, and the hover can say what each fix does."""
        if path in self.projects.documents:
            for finding in self.check(path).findings:
                if finding.place.path == path:
                    self.fixes_for(self.projects.workspace(path), finding)
