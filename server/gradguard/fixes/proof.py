"""Proves a rewrite by analysing the rewritten text and comparing the two tapes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gradguard.analysis import Trial
from gradguard.analysis.entries import Entry
from gradguard.analysis.trials import TrialRun
from gradguard.fixes import intent
from gradguard.fixes.callers import definition_at
from gradguard.fixes.candidate import SAFE, Candidate, Case, Family
from gradguard.fixes.draft import Draft
from gradguard.fixes.ranking import candidates
from gradguard.fixes.sameness import Sameness
from gradguard.fixes.syntax import NotApplicable
from gradguard.limits import LIMITS
from gradguard.rules.finding import Finding


@dataclass(frozen=True)
class Proved:
    steps: tuple[Candidate, ...]
    draft: Draft
    cuts: bool  # some weight learns less than it did

    @property
    def safe(self) -> bool:
        return all(step.keeps in SAFE for step in self.steps)


@dataclass(frozen=True)
class _Attempt:
    draft: Draft
    steps: tuple[Candidate, ...] = ()
    family: Family | None = None  # of the last step
    seen: frozenset[Hashable] = frozenset()  # the conflicts that the steps were to settle
    exact: Draft | None = None  # after the first steps, if those need no comparison


class Trials:
    """Each draft is analysed once for each file."""

    def __init__(self) -> None:
        self._done: dict[Hashable, Trial] = {}
        self.steps = 0

    def __len__(self) -> int:
        return len(self._done)

    def of(self, draft: Draft, path: Path, only: tuple[Entry, ...] = ()) -> Trial:
        key = (path, frozenset(draft.texts.items()), only)
        if key not in self._done:
            trial = self._done[key] = draft.workspace.trial(path, draft.texts, only)
            self.steps += sum(run.transcript.steps for run in trial.runs.values())
        return self._done[key]


class Search:
    """The fixes for one finding of a draft.

    One rewrite may leave the write in conflict with a second save, or uncover a fault that the first
    one hid. Further rewrites are then added. A safe fix is proved whole, against the starting draft.
    """

    def __init__(
        self, start: Draft, finding: Finding, trials: Trials, *, unsafe: bool, through: Path | None = None
    ) -> None:
        self._through = through or finding.place.path  # the file whose check gave the finding
        self._start, self._finding, self._trials, self._unsafe = start, finding, trials, unsafe
        self._witness: tuple[Entry, ...] = ()  # rewrites are tried on this run alone, before all are asked
        self._last_trial = self._last_step = 0

    def fixes(self) -> Iterator[Proved]:
        """Best first, and proved only as they are asked for."""
        baseline = self._trials.of(self._start, self._through)
        wanted = identity(self._start, self._finding)
        # The analysis's own finding, since the caller's may be from an older text.
        finding = next((found for found in baseline.findings if identity(self._start, found) == wanted), None)
        if finding is None:
            return
        if len(baseline.runs) > 1:
            self._witness = tuple(run.entry for run in baseline.runs.values() if _tells(run, finding))[:1]
        self._last_trial, self._last_step = len(self._trials) + LIMITS.fix_trials, self._trials.steps + LIMITS.fix_steps
        deferred, found_safe = [], False
        for proved in self._extend(_Attempt(self._start), finding):
            found_safe = found_safe or proved.safe
            if proved.cuts and proved.steps[0].last_if_it_cuts:
                deferred.append(proved)
            elif proved.safe or not found_safe:
                yield proved
        yield from deferred

    def _extend(self, attempt: _Attempt, finding: Finding) -> Iterator[Proved]:
        draft, steps = attempt.draft, attempt.steps
        if finding.story is None or len(steps) == LIMITS.fix_rewrites:
            return
        seen = attempt.seen | {_plot(draft, finding)}
        # The user chooses by the title, so a safe fix goes on with safe steps only. Moved code may have
        # caused the next finding, so it goes on only in the same way.
        safe_only = not self._unsafe or bool(steps and steps[0].keeps in SAFE)
        only = attempt.family if steps and (steps[-1].moves or steps[-1].stands_alone) else None
        served: set[Family] = set()  # one fix of each kind is choice enough
        tried: dict[Hashable, bool] = {}  # and whether it was proved
        witness = self._trials.of(draft, self._through, self._witness)
        for family, candidate in candidates(Case(finding.story, draft, witness, partial(self._trials.of, draft)), only):
            if len(self._trials) >= self._last_trial or self._trials.steps >= self._last_step:
                return
            if family in served or (safe_only and candidate.keeps not in SAFE):
                continue
            if candidate.moves and steps and (not steps[-1].moves or candidate.once):
                continue
            try:
                edited = draft.edited(candidate.splices, one_cell=candidate.moves)
            except NotApplicable:
                continue
            if (key := (frozenset(edited.texts.items()), candidate.keeps, candidate.cuts)) in tried:
                served |= {family} if tried[key] else set()
                continue
            tried[key] = False
            exact = edited if all(step.keeps == "exact" for step in (*steps, candidate)) else attempt.exact
            if proved := self._prove(_Attempt(edited, (*steps, candidate), family, seen, exact), draft):
                served.add(family)
                tried[key] = True
                yield proved

    def _prove(self, attempt: _Attempt, earlier: Draft) -> Proved | None:
        draft, steps, trials = attempt.draft, attempt.steps, self._trials
        # A rewrite in another file can break code that never comes near the finding.
        paths = [self._through, *(splice.path for step in steps for splice in step.splices)]
        views = dict.fromkeys([(self._through, self._witness), *((path, ()) for path in paths)])
        is_safe, cuts = all(step.keeps in SAFE for step in steps), False
        for path, only in views:
            before, after = trials.of(self._start, path, only), trials.of(draft, path, only)
            if after.failed or not (is_safe or intent.is_kept(steps[-1], trials.of(earlier, path, only), after)):
                return None
            if is_safe and not self._is_same(attempt, path, only):
                return None
            if finding := self._new_finding(draft, before, after) or (is_safe and self._unmasked(after)):
                return None if _plot(draft, finding) in attempt.seen else next(self._extend(attempt, finding), None)
            cuts = cuts or intent.stops_training(before, after)
        return Proved(steps, draft, cuts)

    def _new_finding(self, draft: Draft, before: Trial, after: Trial) -> Finding | None:
        """Or the one that is being fixed. A note that a function writes to its argument was true before, too."""
        target = identity(self._start, self._finding)
        known = {(identity(self._start, finding), finding.severity) for finding in before.findings}
        for finding in after.findings:
            key = identity(draft, finding)
            if key == target or ((key, finding.severity) not in known and not self._is_aside(finding)):
                return finding
        return None

    def _unmasked(self, after: Trial) -> Finding | None:
        """Without the crash, training would go on with the wrong gradients of a write that PyTorch does not notice."""
        silent = (it for it in after.findings if it.rule == "silent-write" and it.severity == "error")
        return None if self._finding.rule == "silent-write" else next(silent, None)

    def _is_aside(self, finding: Finding) -> bool:
        """A silent fault that shows once another is gone is its own matter, unless a cut for this fix made it."""
        if finding.story is None or finding.story.breach is None or finding.severity == "error":
            return finding.rule == "argument-write"
        is_made = finding.rule == "cut-graph" and finding.severity == "warning"
        return not is_made

    def _is_same(self, attempt: _Attempt, path: Path, only: tuple[Entry, ...]) -> bool:
        start, draft, trials = attempt.exact or self._start, attempt.draft, self._trials
        if start is draft:
            return True
        sameness = Sameness(start, draft, lambda definition: trials.of(start, definition.path))
        keeps = [step.keeps for step in attempt.steps if step.keeps != "exact"]
        if not sameness.holds(keeps, trials.of(start, path, only), trials.of(draft, path, only)):
            return False
        edited = {definition_at(start.read(path), line) for at, line in sameness.edited if at == path and not only}
        unseen = tuple(each.entry for each in sorted(filter(None, edited)) if not sameness.is_seen(each))
        return not unseen or sameness.holds(keeps, trials.of(start, path, unseen), trials.of(draft, path, unseen))


def _tells(run: TrialRun, finding: Finding) -> bool:
    told = finding.story
    return told is not None and any((story.write, story.save) == (told.write, told.save) for story in run.stories)


def identity(draft: Draft, finding: Finding) -> Hashable:
    """The same for a finding before and after edits elsewhere."""
    place = draft.original(finding.place)
    return finding.rule, place.path, place.line, place.column


def _plot(draft: Draft, finding: Finding) -> Hashable:
    """Changes when a rewrite has settled one conflict of a write, though another is left."""
    story = finding.story
    save, carry = (story.save, story.carry) if story else (None, None)
    spots = [save and save.spot, save and save.operand, carry and carry.spot, carry and carry.operand]
    places = tuple(spot and draft.original(spot.place) for spot in spots)
    return identity(draft, finding), places, save and save.what, carry and carry.name
