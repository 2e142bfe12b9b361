"""Proves a rewrite by analysing the rewritten text and comparing the two tapes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gradguard.analysis import Trial
from gradguard.analysis.trials import Definition
from gradguard.fixes import intent
from gradguard.fixes.callers import definition_at
from gradguard.fixes.candidate import SAFE, Candidate, Case, Family
from gradguard.fixes.draft import Draft
from gradguard.fixes.ranking import candidates
from gradguard.fixes.sameness import Sameness, edited_lines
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

    def __len__(self) -> int:
        return len(self._done)

    def of(self, draft: Draft, path: Path, alone: tuple[Definition, ...] = ()) -> Trial:
        key = (path, frozenset(draft.texts.items()), alone)
        if key not in self._done:
            self._done[key] = draft.workspace.trial(path, draft.texts, alone)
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
        self._last_trial = len(trials) + LIMITS.fix_trials

    def fixes(self) -> Iterator[Proved]:
        """Best first, and proved only as they are asked for."""
        baseline = self._trials.of(self._start, self._through)
        wanted = identity(self._start, self._finding)
        # The analysis's own finding, since the caller's may be from an older text.
        finding = next((found for found in baseline.findings if identity(self._start, found) == wanted), None)
        if finding is None:
            return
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
        tried: set[Hashable] = set()
        for family, candidate in candidates(Case(finding.story, draft, partial(self._trials.of, draft)), only):
            if len(self._trials) >= self._last_trial:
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
                continue
            tried.add(key)
            exact = edited if all(step.keeps == "exact" for step in (*steps, candidate)) else attempt.exact
            if proved := self._prove(_Attempt(edited, (*steps, candidate), family, seen, exact), draft):
                served.add(family)
                yield proved

    def _prove(self, attempt: _Attempt, earlier: Draft) -> Proved | None:
        draft, steps = attempt.draft, attempt.steps
        # A rewrite in another file can break code that never comes near the finding.
        paths = dict.fromkeys([self._through, *(s.path for step in steps for s in step.splices)])
        is_safe = all(step.keeps in SAFE for step in steps)
        target, cuts = identity(self._start, self._finding), False
        for path in paths:
            before, after = self._trials.of(self._start, path), self._trials.of(draft, path)
            if after.failed or not (is_safe or intent.is_kept(steps[-1], self._trials.of(earlier, path), after)):
                return None
            known = {identity(self._start, finding) for finding in before.findings} - {target}
            for finding in after.findings:
                is_aside = finding.rule == "argument-write" != self._finding.rule
                if identity(draft, finding) not in known and not is_aside:
                    stuck = _plot(draft, finding) in attempt.seen or (is_safe and not self._is_same(attempt, [path]))
                    return None if stuck else next(self._extend(attempt, finding), None)
            cuts = cuts or intent.stops_training(before, after)
        if is_safe and not self._is_same(attempt, paths):
            return None
        return Proved(steps, draft, cuts)

    def _is_same(self, attempt: _Attempt, paths: Iterable[Path]) -> bool:
        start, draft, trials = attempt.exact or self._start, attempt.draft, self._trials
        if start is draft:
            return True
        sameness = Sameness(start, draft, lambda definition: trials.of(start, definition.path))
        edited = {definition_at(start.read(path), line) for path, line in edited_lines(start, draft)}
        for path in paths:
            unseen = tuple(sorted(each for each in edited if each and each.path == path and not sameness.is_seen(each)))
            before, after = trials.of(start, path, unseen), trials.of(draft, path, unseen)
            if after.failed or not sameness.holds(
                (step.keeps for step in attempt.steps if step.keeps != "exact"), before, after
            ):
                return False
        return True


def identity(draft: Draft, finding: Finding) -> Hashable:
    """The same for a finding before and after edits elsewhere."""
    place = draft.original(finding.place)
    return finding.rule, finding.severity, place.path, place.line, place.column


def _plot(draft: Draft, finding: Finding) -> Hashable:
    """Changes when a rewrite has settled one conflict of a write, though another is left."""
    story = finding.story
    save, carry = (story.save, story.carry) if story else (None, None)
    spots = [save and save.spot, save and save.operand, carry and carry.spot, carry and carry.operand]
    places = tuple(spot and draft.original(spot.place) for spot in spots)
    return identity(draft, finding), places, save and save.what, carry and carry.name
