"""A fix, as the front doors see it."""

from __future__ import annotations

from dataclasses import dataclass

from gradguard.source.text import Place


@dataclass(frozen=True)
class Edit:
    """Replaces a span of the analysed text. An empty span inserts."""

    place: Place
    text: str


@dataclass(frozen=True)
class Fix:
    title: str
    safe: bool
    effect: str  # what it does to training
    edits: tuple[Edit, ...]  # in order, and not overlapping
