"""From the outcomes of a file's runs to the stories that stand. Real callers override assumed ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome
from gradguard.rules.story import Assumption, Spot, Story
from gradguard.source.launch import command_text
from gradguard.stories.lines import Line


def verdict(
    ran: Mapping[Entry, Outcome], drivers: Sequence[Outcome], callers: Mapping[Entry, Sequence[Outcome]]
) -> list[Story]:
    """`drivers` are the launches whose silence counts, and `callers` the runs of each definition's callers."""
    return [
        _with_launch(story, entry) if entry.arguments else _with_types(story, entry)
        for entry, outcome in ran.items()
        for story in outcome.stories
        if entry.kind == "script"
        or not (
            _is_driven(story, drivers) or _is_misguessed(story, drivers) or _is_excused(story, callers.get(entry, ()))
        )
    ]


def line_of(story: Story) -> Line:
    part = story.write or story.backward or story.save
    return _line(part.spot) if part else (Path(), 0)


def _line(spot: Spot) -> Line:
    return spot.place.path, spot.place.line


def _spots(story: Story) -> Iterator[Spot | None]:
    yield from (story.save.spot, story.save.builder) if story.save else ()
    yield story.carry.spot if story.carry else None
    yield story.freed_by.spot if story.freed_by else None


def _is_driven(story: Story, drivers: Sequence[Outcome]) -> bool:
    """A launch decides the lines that it executed, and only those."""
    line, others = line_of(story), [_line(spot) for spot in _spots(story) if spot]
    return any(
        line in driver.lines.settled and all(other in driver.lines.executed for other in others) for driver in drivers
    )


def _is_misguessed(story: Story, drivers: Sequence[Outcome]) -> bool:
    """It takes a call to run a network, and the launches that followed that call saw it save nothing."""
    for place in (it.place for it in story.assumptions if it.kind == "network" and it.place):
        line = place.path, place.line
        seen = [it for it in drivers if it.trains and line in it.lines.executed]
        lost = {(gap.place.path, gap.place.line) for it in seen for gap in it.losses if gap.place}
        if seen and line not in lost and not any(line in it.lines.saving for it in seen):
            return True
    return False


def _is_excused(story: Story, callers: Sequence[Outcome]) -> bool:
    line = line_of(story)
    shown = [it for it in callers if line in it.lines.without_grad or (it.is_conclusive and line in it.lines.written)]
    # A caller that saves it too, yet finds nothing, has more likely lost the way to its loss.
    agrees = any(line in caller.lines.contested or line in map(line_of, caller.stories) for caller in shown)
    return bool(shown) and (story.rule == "argument-write" or not agrees)


def _with_launch(story: Story, entry: Entry) -> Story:
    """A launch that nobody wrote down is an assumption like any other."""
    text = command_text(entry.path, entry.arguments, entry.folder or entry.path.parent)
    severity = "warning" if entry.is_guessed and story.severity == "error" else story.severity
    return replace(story, severity=severity, launch=text, assumptions=(Assumption("launch", text), *story.assumptions))


def _with_types(story: Story, entry: Entry) -> Story:
    objects = (it for it in entry.types if it.type.kind in ("instance", "definition"))
    assumed = [
        Assumption("may", f"`{it.name}` is `{it.type.name}{'(...)' * (it.type.kind == 'instance')}`") for it in objects
    ]
    return replace(story, assumptions=(*assumed, *story.assumptions)) if assumed else story
