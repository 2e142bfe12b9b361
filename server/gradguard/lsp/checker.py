"""Decides what to analyse after each change, and in which order."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gradguard.analysis import Workspace
from gradguard.analysis.policy import apply_policy
from gradguard.lsp.documents import Document, Layout
from gradguard.lsp.options import Setup
from gradguard.lsp.projects import Projects
from gradguard.lsp.worker import Priority, Worker
from gradguard.rules.finding import Finding

if TYPE_CHECKING:
    from gradguard.fixes import Fix

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    """The findings whose stories pass through one file."""

    path: Path
    document: Document | None  # the version that was checked, if the file is open
    findings: tuple[Finding, ...] = ()
    layouts: Mapping[Path, Layout] = field(default_factory=dict)


class Checker:
    """Any thread may report a change. `check` and `fixes_for` are for jobs on the worker."""

    def __init__(self, worker: Worker, deliver: Callable[[Checked], None], warn: Callable[[str], None]) -> None:
        self._worker, self._deliver = worker, deliver
        self.projects = Projects(worker.interrupted, warn)
        # Since the last change. The event loop reads it for hovers.
        self.known_fixes: dict[Finding, list[Fix]] = {}
        # Files that are not open, in which a workspace check found something.
        self._followed: set[Path] = set()
        self._checked_workspace = False
        self._failed_runs: set[str] = set()

    def configured(self, setup: Setup) -> None:
        self._change(partial(self._reset, setup), "setup")

    def edited(self, document: Document) -> None:
        self._change(partial(self._put, document), document.path)

    def closed(self, path: Path) -> None:
        self._change(partial(self._remove, path), path)

    def changed_on_disk(self, paths: list[Path]) -> None:
        self._change(partial(self._reread, paths), None)

    def check(self, path: Path) -> Checked:
        workspace, document = self.projects.workspace(path), self.projects.documents.get(path)
        if workspace.settings.excludes(path):
            return Checked(path, document)
        callers = workspace.ready or document is None
        report = workspace.check(path, callers=callers)
        if not callers:
            self._worker.submit(Priority.SCAN, partial(self._scan, path), ("scan", workspace.root))
        for run in report.runs:
            if run.internal_error and run.name not in self._failed_runs:
                self._failed_runs.add(run.name)
                log.error("Internal error in %s, which is left unchecked\n%s", run.name, run.internal_error)
        findings = tuple(apply_policy(report.findings, workspace.settings, workspace.source))
        paths = {finding.place.path for finding in findings}
        paths |= {related.place.path for finding in findings for related in finding.related}
        return Checked(path, document, findings, self.projects.layouts(workspace, paths) if findings else {})

    def follow(self, path: Path) -> None:
        """Checks a file of the workspace, and keeps its findings up to date although it is not open."""
        self._checked_workspace = True
        self._followed.add(path)
        self._publish(path)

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

        self._worker.submit(Priority.CHANGE, job, subject and ("change", subject))
        self._worker.submit(Priority.TIDY, gc.collect, "collect")

    def _reset(self, setup: Setup) -> None:
        self.projects.reset(setup)
        for path in [path for path in self._followed if setup.folder_of(path) is None]:
            self._followed.remove(path)
            if path not in self.projects.documents:
                self._deliver(Checked(path, None))
        self._queue(self._shown())

    def _put(self, document: Document) -> None:
        # Asked before and after, because the edit may add or remove an import.
        dependants = self._dependants(document.path)
        self._worker.submit(Priority.EDITED, partial(self._publish, document.path), ("check", document.path))
        self.projects.put(document)
        self._queue(dependants | self._dependants(document.path))

    def _remove(self, path: Path) -> None:
        dependants, document = self._dependants(path), self.projects.documents.get(path)
        self.projects.remove(path)
        if self._checked_workspace and document and document.on_disk and self.projects.setup.folder_of(path):
            self._followed.add(path)
        self._queue(dependants | self._dependants(path) | {path})

    def _reread(self, paths: list[Path]) -> None:
        self.projects.changed_on_disk(paths)
        # A new file may be a module that was missing, so `depends_on` cannot know who cares.
        self._queue(self._shown())

    def _shown(self) -> set[Path]:
        return self._followed | self.projects.documents.keys()

    def _dependants(self, changed: Path) -> set[Path]:
        return {path for path in self._shown() - {changed} if self.projects.depends_on(path, changed)}

    def _queue(self, paths: Iterable[Path]) -> None:
        for path in sorted(paths):
            priority = Priority.DEPENDANT if path in self.projects.documents else Priority.WORKSPACE
            self._worker.submit(priority, partial(self._publish, path), ("check", path))

    def _publish(self, path: Path) -> None:
        if path not in self._shown():
            return
        try:
            checked = self.check(path)
        except Exception:
            log.exception("Internal error while checking %s", path)
            checked = Checked(path, self.projects.documents.get(path))
        self._deliver(checked)
        if not checked.findings:
            self._followed.discard(path)
        elif checked.document:
            self._worker.submit(Priority.IDLE, partial(self._prepare_fixes, path), ("fixes", path))

    def _scan(self, path: Path) -> None:
        workspace = self.projects.workspace(path)
        workspace.scan()
        self._queue(each for each in self.projects.documents if self.projects.workspace(each) is workspace)

    def _prepare_fixes(self, path: Path) -> None:
        """So that the lightbulb comes at once, and the hover can say what each fix does."""
        if path in self.projects.documents:
            for finding in self.check(path).findings:
                if finding.place.path == path:
                    self.fixes_for(self.projects.workspace(path), finding)
