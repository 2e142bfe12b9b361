"""A finding, as every front door shows it."""

from __future__ import annotations

from dataclasses import dataclass

from gradguard.rules.story import Severity, Story
from gradguard.source.text import Place


@dataclass(frozen=True)
class Related:
    role: str  # "saved", "alias", "carried", "write", "backward", "freed", "cause", "use"
    message: str
    place: Place


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    place: Place
    related: tuple[Related, ...] = ()  # in the order of the story
    story: Story | None = None
    launch: str | None = None  # the command line that it needs, if the script's defaults do not show it
