"""Gradients that never arrive: where the way from a script's loss to its update breaks.

These stories rest on something not happening, so any gap on the way means silence.
"""

from __future__ import annotations

from gradguard.rules.story import Spot, Story
from gradguard.stories.breaches import cuts, leaks, leaves, owners, steps, unused
from gradguard.stories.breaches.course import Course
from gradguard.stories.lines import Line
from gradguard.stories.trace import Trace

__all__ = ["with_breaches"]


def with_breaches(trace: Trace, stories: list[Story]) -> list[Story]:
    """A tensor that is refused for being no leaf never gets to carry its graph into another pass."""
    found = _breaches(trace)
    refused = (story.breach for story in found if story.rule == leaves.RULE)
    made = {_line(breach.spot) for breach in refused if breach and breach.effect == "raises"}
    return [story for story in stories if not (story.carry and _line(story.carry.spot) in made)] + found


def _line(spot: Spot) -> Line:
    return spot.place.path, spot.place.line


def _breaches(trace: Trace) -> list[Story]:
    course = Course(trace)
    # What PyTorch refuses first is what goes wrong. The rest of the run only follows from it.
    told = [*leaves.refused(course), *owners.refused(course), *unused.stories(course)] or [*cuts.refused(course)]
    if not any(story.severity == "error" for story in told):
        causes = [*leaves.stories(course)] or [*cuts.stories(course)]
        told += [*causes, *steps.stories(course), *owners.stories(course, is_explained=bool(told or causes))]
        told += leaks.stories(course)
    first: dict[object, Story] = {}
    for story in told:
        first.setdefault(story.breach and story.breach.spot.place, story)
    return list(first.values())
