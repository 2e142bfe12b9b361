"""Whether the write, step or backward on one line fails, is safe, or is not known to be either, and why."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gradguard.analysis.candidates import entries_for
from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.planning import Plan
from gradguard.limits import LIMITS
from gradguard.project import writes
from gradguard.project.survey import lines_of
from gradguard.rules.finding import Finding
from gradguard.rules.story import Insight, Lost
from gradguard.source.launch import command_text
from gradguard.source.missing import missing_package
from gradguard.source.text import Place

Verdict = Literal["fails", "safe", "unknown", "no-write"]
_CAUSES = ("write", "backward", "freed", "carried", "cause")
_MOST_REASONS = 5


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    reasons: tuple[Lost, ...] = ()


class Question:
    """About one line. Asking runs more launches than a check does, since "safe" must hold in all of them."""

    def __init__(self, plan: Plan, line: int) -> None:
        self.plan, self.survey = plan, plan.survey
        self.statements = list(self.survey.statements_at(line))
        simple = [statement for statement in self.statements if not hasattr(statement, "body")]
        numbers = sorted({line, *(number for statement in simple for number in lines_of(statement))})
        self.line, self.lines = line, [(plan.path, number) for number in numbers]
        if plan.survey.unit_at(line) is None and plan.survey.uses_torch and not plan.launches.outcomes:
            plan.launches.start(plan.path)
        plan.launches.pursue(lambda: [] if self._launches() else [plan.goals.at(line)])
        if self._launches():
            plan.launches.vary(LIMITS.questioning_steps, plan.path)

    def entries(self) -> list[Entry]:
        """The runs that get to the line: launches, or else its definition on its own."""
        if launches := self._launches():
            # Those that differ from the first only in an option seldom matter, so they come last.
            return [outcome.entry for outcome in sorted(launches, key=lambda outcome: not outcome.trains)]
        unit = self.survey.unit_at(self.line)
        if unit is None or not self.survey.uses_torch:
            return []
        alone = [Entry(self.plan.path, "method", unit.top.name, unit.name)] if unit.owner else []
        entries = (
            entry for entry in [*entries_for(self.survey, unit), *alone] if self._gets_there(self._cautious(entry))
        )
        first = next(entries, None)
        overruled = (it for it in self.plan.overruled if it._replace(plain=frozenset()) == first)
        return [typed for it in overruled for typed in self.plan.inferred[it]] or list(filter(None, [first]))

    def insight(self) -> Insight | None:
        """Of the line's write, in the run where it is worst."""
        outcomes, skipped = self._outcomes()
        found = [outcome.insights[line] for outcome in outcomes for line in self.lines if line in outcome.insights]
        if not found:
            return None
        worst = min(found, key=lambda insight: (insight.danger is None, insight.lost is None))
        return self.qualified(replace(worst, is_local=all(insight.is_local for insight in found)), skipped)

    def qualified(self, insight: Insight, skipped: Sequence[Entry] = ()) -> Insight:
        """No write is safe while a launch that could change it was left untried."""
        untried = None if insight.is_local or not insight.harmless else next(self._untried(skipped), None)
        untried = untried or (next(self._inferred(), None) if insight.harmless else None)
        return replace(insight, harmless=None, lost=untried) if untried else insight

    def answer(self, findings: Sequence[Finding]) -> Answer:
        here = [finding for finding in findings if any(map(self._holds, _places(finding)))]
        if alarms := [finding for finding in here if finding.severity != "information"]:
            return Answer("fails", tuple(Lost(finding.message, finding.place) for finding in alarms))
        (outcomes, skipped), insight = self._outcomes(), self.insight()
        reasons = [Lost(finding.message, finding.place, "assumed") for finding in here]
        backwards = [(it, outcome) for outcome in outcomes for it in outcome.backwards if self._holds(it.place)]
        if insight and insight.danger and not reasons:
            reasons.append(Lost("it fails if what is not known needs grad", insight.spot.place, "assumed"))
        reasons += [insight.lost] if insight and insight.lost else []
        for followed, outcome in backwards:
            reasons += [*followed.gaps, *(gap for gap in outcome.losses if gap.kind != "assumed")]
        reasons += self._untried(skipped) if backwards else []
        reasons += (gap for outcome in outcomes for gap in outcome.losses if gap.place and self._holds(gap.place))
        if not self._launches() and self._may_matter() and (reasons or not (insight and insight.harmless)):
            reasons += unreached(self.plan, self.survey.outline.source.place(self.statements[0]))
        elif not (insight or backwards) and self._may_matter():
            # What the line computes may go into a graph that was lost on the way.
            reasons += (gap for outcome in outcomes for it in outcome.backwards for gap in it.gaps)
            reasons += filter(None, (outcome.stopped for outcome in outcomes))
            deeper = (outcome.lines.leading_to.get(line) for outcome in outcomes for line in self.lines)
            reasons += (Lost("what it calls writes here: ask about this line", it, "untried") for it in deeper if it)
        reasons += self._inferred() if self._may_matter() else []
        if reasons:
            return Answer("unknown", tuple(dict.fromkeys(reasons))[:_MOST_REASONS])
        return Answer("safe" if insight or backwards else "no-write")

    def _may_matter(self) -> bool:
        """A call may hide a write, and arithmetic may carry a graph over."""
        return any(
            writes.may_write(statement)
            or any(isinstance(node, ast.Call | ast.BinOp) for node in writes.header_nodes(statement))
            for statement in self.statements
        )

    def _holds(self, place: Place) -> bool:
        return (place.path, place.line) in self.lines

    def _gets_there(self, outcome: Outcome) -> bool:
        return not outcome.lines.executed.isdisjoint(self.lines)

    def _launches(self) -> list[Outcome]:
        """One that only prints a model's output says nothing of training it."""
        drivers, at_top = self.plan.drivers, self.survey.unit_at(self.line) is None
        return list(filter(self._gets_there, self.plan.launches.outcomes.values() if at_top else drivers))

    def _cautious(self, entry: Entry) -> Outcome:
        return self.plan.outcomes.get(entry._replace(is_cautious=True))

    def _outcomes(self) -> tuple[list[Outcome], list[Entry]]:
        """Cautious runs that get to the line, and those that would have cost too much."""
        outcomes: list[Outcome] = []
        pending = self.entries()
        while pending and sum(outcome.steps for outcome in outcomes) < LIMITS.questioning_steps:
            outcomes.append(self._cautious(pending.pop(0)))
        return outcomes, pending

    def _inferred(self) -> Iterator[Lost]:
        """A caller that is not in view may pass something else."""
        for typed in (typed for entry in self.entries() for typed in entry.types) if self.plan.overruled else ():
            yield Lost(f"`{typed.name}` is inferred to be `{typed.type.name}`", None, "assumed")

    def _untried(self, skipped: Sequence[Entry]) -> Iterator[Lost]:
        launches = self.plan.launches
        if not self._launches():
            # A script may set the model up in a way that its constructor does not show.
            outcomes = launches.outcomes.values()
            lost = [it.entry for it in outcomes if self.plan.scripts.may_train(it.entry.path)]
            if lost and not any(it.trains for it in outcomes):
                yield Lost(f"`{launch_text(lost[0])}` was not followed to its training: add a launch", None, "untried")
            return
        for turn, alternative in sorted(launches.untried(), key=lambda it: it[0].place.path != self.plan.path)[:1]:
            yield Lost(f"`{' '.join(alternative.arguments)}` was not tried", turn.place, "untried")
        for entry in [*skipped, *launches.untried_launches()][:1]:
            yield Lost(f"the launch `{launch_text(entry)}` was not tried", None, "untried")


def launch_text(entry: Entry) -> str:
    return command_text(entry.path, entry.arguments, entry.folder or entry.path.parent)


def unreached(plan: Plan, place: Place) -> list[Lost]:
    """Why no launch got to a place, and what would help."""
    outcomes = list(plan.launches.outcomes.values())
    if not outcomes:
        return [Lost("no script that trains was seen to use it: add a launch", place, "untried")]
    reasons = [Lost(f"no launch got here, of {len(outcomes)} that ran: add one that does", place, "untried")]
    for outcome in outcomes:
        skipping = (turn for turn in outcome.turns if turn.skips(place.path, place.line))
        reasons += (Lost("an option turns it off", turn.place, "untried") for turn in skipping)
        reasons += filter(None, [outcome.stopped])
    for outcome in outcomes[:1]:
        missing = (gap for gap in outcome.losses if gap.kind in ("lost", "limit"))
        reasons += sorted(missing, key=lambda gap: not missing_package(gap.reason))[:2]
    return list(dict.fromkeys(reasons))


def _places(finding: Finding) -> list[Place]:
    return [finding.place, *(related.place for related in finding.related if related.role in _CAUSES)]
