"""The one door into the analysis. Not thread-safe: use a workspace from one thread at a time."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gradguard.analysis import inspection, suspects
from gradguard.analysis.cache.facts import Facts, WatchedFiles, note_launches
from gradguard.analysis.cache.results import Cache, StoredOutcomes
from gradguard.analysis.cache.store import Store
from gradguard.analysis.coverage import coverage
from gradguard.analysis.early import Early, History
from gradguard.analysis.entries import Entry
from gradguard.analysis.inquiry import Inquiries
from gradguard.analysis.outcomes import Outcome, Outcomes
from gradguard.analysis.planning import Plan
from gradguard.analysis.questions import Answer, Question
from gradguard.analysis.results import Cancelled, Coverage, Preview, Report, Suspect
from gradguard.analysis.trials import Trial, Trials
from gradguard.analysis.watching import Watches
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.imports import ImportIndex
from gradguard.project.scripts import Scripts
from gradguard.rules import finding_for
from gradguard.rules.finding import Finding
from gradguard.rules.related import squiggle
from gradguard.rules.story import Insight, Save, Story, places_in
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings
from gradguard.source.text import Place, Source, SourceError
from gradguard.stories.weighing import SEVERITIES


class Workspace:
    """The files below `root`, which see each other. Paths are absolute. No root: open texts only."""

    def __init__(
        self, root: Path | None, settings: Settings, environment: Environment, store: Store | None = None
    ) -> None:
        self.root, self.settings, self.environment = root, settings, environment
        # Polled during every long call; when it returns true, that call raises Cancelled.
        self.cancelled: Callable[[], bool] = lambda: False
        self.remembers_reads = False  # of closed files too, for `depends_on`
        self.cache = Cache(store, WatchedFiles(root, settings, environment)) if store else None
        self._files = self.cache.files if self.cache else Files(root, settings, environment)
        self._index = ImportIndex(self._files, self._poll)
        self._scripts = Scripts(self._index)
        self._outcomes = StoredOutcomes(self.cache, self._poll) if self.cache else Outcomes(self._files, self._poll)
        self._trials = Trials(self._scripts, Outcomes(self._files, self._poll, trace=True), self._plan, self._findings)
        self._watches = Watches(self._outcomes)
        self._inquiries = Inquiries()
        self._is_noted = False
        self._reads: dict[Path, set[Path]] = {}
        self._histories: dict[Path, History] = {}  # of open files
        sys.setrecursionlimit(max(sys.getrecursionlimit(), LIMITS.python_recursion))

    def set_text(self, path: Path, text: str | None) -> None:
        """Use this Python text in place of the file's; None goes back to the disk."""
        self._files.set_text(path, text)
        self._inquiries.edits += 1
        self._index.changed(path, on_disk=False)
        if text is None:
            self._histories.pop(path, None)

    def changed_on_disk(self, path: Path) -> None:
        """A file or a folder was created, changed or deleted."""
        self._files.changed_on_disk(path)
        self._inquiries.edits += 1
        if self._scripts.launches.changed(path):
            self._reads.clear()
        if path.suffix in (".py", ".ipynb") or not os.path.isfile(path):
            self._index.changed(path, on_disk=True)

    def source(self, path: Path) -> Source:
        """The text that is analysed. Raises SourceError."""
        return self._files.source(path)

    @property
    def ready(self) -> bool:
        """Whether callers in other files can be found without a long scan."""
        return self._index.ready

    def scan(self) -> None:
        """Index the workspace's imports. After Cancelled, it goes on where it stopped."""
        self._index.scan()

    def check(
        self, path: Path, *, callers: bool = True, infer: bool = True, preview: Callable[[Preview], None] | None = None
    ) -> Report:
        """With `callers` false, other files' calls into this one are left out and no scan is made.

        A slow check hands `preview` what it knows so far, whenever that changes. Such a check follows a keystroke,
        so it goes by jedi's last answers, as does one with `infer` false.
        """
        try:
            if preview:
                plan = self._staged_plan(path, callers, preview)
            else:
                plan = self._plan(path, self._outcomes, callers, infer=infer)
        except SourceError as error:
            return Report(error=error)
        if path in self._files.open or self.remembers_reads:
            self._reads[path] = plan.searched.union(*(outcome.reads for outcome in plan.ran.values()))
        self._outcomes.shed()
        return Report(self._findings(plan), tuple(it.run for it in plan.ran.values()), backwards=coverage(plan))

    @contextmanager
    def noting(self, facts: Facts) -> Iterator[None]:
        """Adds what the checks made meanwhile rest on, besides what earlier ones in this workspace did."""
        if self.cache is None:
            yield
            return
        with self.cache.files.watching(facts):
            yield
        if not self._is_noted:
            note_launches(facts, self._scripts.launches.all())
        self._is_noted = True

    def depends_on(self, path: Path, other: Path) -> bool:
        """Whether an edit to `other` may change the report of `path`."""
        if path not in self._reads or other in self._reads[path]:
            return True
        return not self._reads[path].isdisjoint(imported := self._index.imported_by(other)) or path in imported

    def inspect(self, path: Path, line: int, column: int) -> Insight | None:
        """The tensor variable or in-place operation at a position. Never scans."""
        plan = self._quick_plan(path)
        return inspection.insight(plan, self._watches, line, column) if plan else None

    def prepare_inspection(self, path: Path) -> None:
        """Makes the runs that `inspect` would have to wait for."""
        if plan := self._quick_plan(path):
            inspection.prepare(plan, self._watches)

    def why(self, path: Path, line: int) -> Answer:
        """About the write, step or backward on a line. Raises SourceError."""
        question = Question(self._plan(path, self._outcomes, callers=True, infer=True), line)
        return question.answer(self._findings(question.plan))

    def coverage(self, path: Path) -> tuple[Coverage, ...]:
        """The file's backward calls. Raises SourceError."""
        survey = self._files.survey(path)
        may_hold = survey.backwards or self._index.summary(path).trains
        return coverage(self._plan(path, self._outcomes, callers=True)) if may_hold else ()

    def saves(self, path: Path) -> list[Save]:
        """What the file's lines save for backward. Never scans."""
        plan = self._quick_plan(path, infer=False)
        return suspects.saves(plan) if plan else []

    def suspects(self, path: Path) -> list[Suspect]:
        """Every write in the file that could be to a tensor."""
        self.scan()
        plan = self._quick_plan(path)
        return suspects.suspects(plan, self._findings(plan)) if plan else []

    def trial(self, path: Path, texts: Mapping[Path, str], only: Iterable[Entry] = ()) -> Trial:
        """Analyse `path` as if these files held these texts; the workspace is left as it was."""
        return self._trials.run(path, texts, only)

    def _poll(self) -> None:
        if self.cancelled():
            raise Cancelled

    def _staged_plan(self, path: Path, callers: bool, preview: Callable[[Preview], None]) -> Plan:
        def tell(stories: list[Story], outdated: frozenset[Story]) -> None:
            preview(Preview(self._worded(path, stories), outdated))

        early = Early(self._histories.setdefault(path, History()), self._files.survey(path), self._outcomes, tell)
        early.begin()
        plan = self._plan(path, self._outcomes, callers, early.ran)
        early.end(plan.ran, plan.drivers, plan.stories())
        return plan

    def _plan(
        self,
        path: Path,
        outcomes: Outcomes,
        callers: bool,
        after_run: Callable[[Outcome], None] | None = None,
        *,
        infer: bool = False,
    ) -> Plan:
        plan = Plan(self._scripts, outcomes, path, callers, after_run)
        self._inquiries.revise(plan, may_ask=callers and infer)
        if path in self._files.open:
            outcomes.prune(path, set(plan.survey.units))
        return plan

    def _quick_plan(self, path: Path, infer: bool = True) -> Plan | None:
        try:
            return self._plan(path, self._outcomes, self.ready, infer=infer)
        except SourceError:
            return None

    def _findings(self, plan: Plan) -> tuple[Finding, ...]:
        return self._worded(plan.path, plan.stories())

    def _worded(self, path: Path, stories: Iterable[Story]) -> tuple[Finding, ...]:
        """One write gives one finding, however many entry points reach it."""
        best: dict[tuple[Path, int, int, bool], Story] = {}
        for story in stories:
            if any(place.path == path for place in places_in(story)):
                at = squiggle(story)
                key = (at.path, at.line, at.column, story.breach is not None)  # one step may have a fault of each kind
                if key not in best or _weight(story) < _weight(best[key]):
                    best[key] = story
        return tuple(self._finding(best[key], key[0]) for key in sorted(best))

    def _finding(self, story: Story, home: Path) -> Finding:
        def where(place: Place) -> str:
            line = (
                self.source(place.path).describe_line(place.line)
                if place.path.suffix == ".ipynb"
                else f"line {place.line}"
            )
            return line if place.path == home else f"{place.path.name} {line}"

        return finding_for(story, where)


def _weight(story: Story) -> tuple[int, bool, int, int]:
    rank = SEVERITIES.index(story.severity)
    return rank, story.rule == "argument-write", len(story.assumptions), len(story.launch or "")
