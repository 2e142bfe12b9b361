"""What a slow check of an open file can say before it ends.

The edited definitions run first, on their own. Then comes the cheapest launch that went through them last time, and
then the plan. What a launch finds stands, and is told as soon as it is met. What a definition finds alone may
yet be overruled, so it is told only if the edit has a part in it, and not again once that has happened.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from gradguard.analysis.candidates import entries_for
from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import CutShort, Outcome, Outcomes
from gradguard.analysis.planning import as_called
from gradguard.analysis.verdict import verdict
from gradguard.autograd.tensors import Hazard
from gradguard.limits import LIMITS
from gradguard.project.survey import Survey, Unit
from gradguard.rules.related import squiggle
from gradguard.rules.story import Story, places_in
from gradguard.stories.lines import line_of

# The stories so far, and those that the same entry points told before the edit.
Tell = Callable[[list[Story], frozenset[Story]], None]


class History:
    """What the checks of one file leave to the next, also when they are cancelled."""

    def __init__(self) -> None:
        self.lines: Sequence[str] | None = None  # the text whose edited definitions have run
        self.ran: dict[Entry, Outcome] = {}
        self.drivers: Sequence[Outcome] = ()
        self.is_slow = True
        self.told: set[tuple[str, str]] = set()  # by definition and rule
        self.overruled: set[tuple[str, str]] = set()


class Early:
    """One check's early word."""

    def __init__(self, history: History, survey: Survey, outcomes: Outcomes, tell: Tell) -> None:
        self._history, self._survey, self._outcomes, self._tell = history, survey, outcomes, tell
        self._stories: list[Story] = []
        self._outdated: set[Story] = set()
        self._ran: dict[Entry, Outcome] = {}
        self._steps = 0

    def begin(self) -> None:
        history, survey = self._history, self._survey
        before, now = history.lines, survey.outline.source.lines
        edited = _edited_lines(before, now) if before is not None and history.is_slow else set()
        units = list(dict.fromkeys(filter(None, map(survey.unit_at, sorted(edited)))))[: LIMITS.early_definitions]
        for unit in units if survey.uses_torch else ():
            self._run_alone(unit, edited)
        history.lines = now
        if launch := min(self._launches_through(units), key=lambda it: (not it.stories, it.steps), default=None):
            self._run_launch(launch, units)

    def _run_launch(self, before: Outcome, units: list[Unit]) -> None:
        """If it was clean and is long, its first fault in an edited definition is told at once."""
        edited = {(self._survey.path, line) for unit in units for line in unit.lines}

        def is_new(hazard: Hazard) -> bool:
            sites = [event.site for event in (hazard.backward, hazard.freed_by) if event]
            sites += [hazard.write.action.site] if hazard.write else []
            sites += [hazard.saved.node.site] if hazard.saved else []
            return not edited.isdisjoint(map(line_of, sites))

        if before.stories or before.steps < LIMITS.heavy_steps:
            self.ran(self._outcomes.get(before.entry))
            return
        try:
            self.ran(self._outcomes.glimpse(before.entry, is_new))
        except CutShort as cut:
            alarms = [story for story in _stories(cut.outcome) if story.severity != "information" and not story.breach]
            if alarms:
                self._tell([*self._stories, *alarms], frozenset(self._outdated))

    def ran(self, outcome: Outcome) -> None:
        """For the plan to call after each run."""
        if outcome.entry not in self._ran:
            self._steps += outcome.steps if outcome.entry.kind == "script" else 0
            self._history.is_slow |= self._steps > LIMITS.steps_worth_waiting
            self._note(outcome, _stories(outcome) if outcome.entry.kind == "script" else None)

    def end(self, ran: dict[Entry, Outcome], drivers: Sequence[Outcome], standing: Iterable[Story]) -> None:
        history, squiggles = self._history, set(map(squiggle, standing))
        alone = [
            (entry, it) for entry, outcome in self._ran.items() if entry.kind != "script" for it in outcome.stories
        ]
        history.told = {(entry.label, story.rule) for entry, story in alone if squiggle(story) in squiggles}
        history.overruled |= {(entry.label, story.rule) for entry, story in alone}
        history.overruled -= history.told
        history.ran, history.drivers = dict(ran), drivers
        others = (it for entry, it in ran.items() if entry.kind == "script" or entry.path != self._survey.path)
        history.is_slow = sum(outcome.steps for outcome in others) > LIMITS.steps_worth_waiting

    def _run_alone(self, unit: Unit, edited: set[int]) -> None:
        history, survey = self._history, self._survey
        for entry in entries_for(survey, unit):
            if called := as_called(self._outcomes.files, survey, unit, entry, history.drivers):
                outcome = self._outcomes.get(called)
                stories = [story for story in outcome.stories if self._may_tell(called, story, edited)]
                history.told.update((called.label, story.rule) for story in stories)
                self._note(outcome, stories)
                if (survey.path, unit.node.lineno) in outcome.lines.visited:
                    return

    def _may_tell(self, entry: Entry, story: Story, edited: set[int]) -> bool:
        kind = entry.label, story.rule
        if story.severity == "information" or kind in self._history.overruled:
            return False
        own = (place for place in places_in(story) if place.path == self._survey.path)
        return kind in self._history.told or any(
            not edited.isdisjoint(range(place.line, place.end_line + 1)) for place in own
        )

    def _launches_through(self, units: list[Unit]) -> Iterator[Outcome]:
        starts = {(self._survey.path, unit.node.lineno) for unit in units}
        for entry, outcome in self._history.ran.items():
            # The script may have gone meanwhile.
            if outcome.trains and starts & outcome.lines.visited and self._outcomes.files.try_survey(entry.path):
                yield outcome

    def _note(self, outcome: Outcome, stories: list[Story] | None) -> None:
        """With None, the run has no say before the plan ends."""
        history, entry = self._history, outcome.entry
        self._ran[entry] = outcome
        if stories is None:
            return
        before, history.ran[entry] = history.ran.get(entry), outcome
        outdated = _stories(before) if before else []
        self._stories += stories
        self._outdated.update(outdated)
        if history.is_slow and before is not outcome and (stories or outdated):
            self._tell(self._stories, frozenset(self._outdated))


def _stories(outcome: Outcome) -> list[Story]:
    return verdict({outcome.entry: outcome}, (), {})


def _edited_lines(before: Sequence[str], now: Sequence[str]) -> set[int]:
    """For a deletion, the lines around it."""
    differing = (index for index, (old, new) in enumerate(zip(before, now, strict=False)) if old != new)
    same = next(differing, min(len(before), len(now)))
    edited: set[int] = set()
    for tag, _, _, start, end in SequenceMatcher(None, before[same:], now[same:]).get_opcodes():
        if tag != "equal":
            edited.update(range(same + start + 1, same + end + 1) or (same + start, same + start + 1))
    return edited
