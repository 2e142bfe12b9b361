"""Gradients that never arrive: where the way from a script's loss to its update breaks.

These stories rest on something not happening, so any gap on the way means silence.
"""

from __future__ import annotations

from gradguard.rules.story import Spot, Story
from gradguard.stories.breaches import cuts, leaks, leaves, steps, unused
from gradguard.stories.breaches.course import Course
from gradguard.stories.lines import Line
from gradguard.stories.trace import Trace

__all__ = ["with_breaches"]


def with_breaches(trace: Trace, stories: list[Story]) -> list[Story]:
    """A tensor that was to be a leaf also carries its graph from pass to pass. That is the same fault."""
    found = _breaches(trace)
    made = {_line(story.breach.spot) for story in found if story.breach and story.rule == leaves.RULE}
    return [story for story in stories if not (story.carry and _line(story.carry.spot) in made)] + found


def _line(spot: Spot) -> Line:
    return spot.place.path, spot.place.line


def _breaches(trace: Trace) -> list[Story]:
    course = Course(trace)
    # What PyTorch refuses first is what goes wrong. The rest of the run only follows from it.
    told = [*leaves.refused(course), *steps.refused(course), *unused.stories(course)] or [*cuts.refused(course)]
    if not any(story.severity == "error" for story in told):
        causes = [*leaves.stories(course)] or [*cuts.stories(course)]
        told += [*causes, *steps.stories(course, is_explained=bool(told or causes)), *leaks.stories(course)]
    first: dict[object, Story] = {}
    for story in told:
        first.setdefault(story.breach and story.breach.spot.place, story)
    return list(first.values())
