"""What the analysis hands to the front doors and to the fixes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gradguard.rules.finding import Finding
from gradguard.rules.story import Lost, Story, Write
from gradguard.source.text import Place, SourceError


class Cancelled(BaseException):
    """The caller's `cancelled` returned true. The workspace stays usable."""


@dataclass(frozen=True)
class Run:
    """One entry point that was analysed. Several files' reports may hold the same run."""

    name: str  # unique: "path:Class.method"
    budget_hit: bool = False
    internal_error: str | None = None  # a traceback
    unknowns: Counter[str] = field(default_factory=Counter, compare=False)  # by reason
    gaps: Counter[str] = field(default_factory=Counter, compare=False)  # by kind
    complaints: tuple[str, ...] = ()  # what is wrong with a launch of the user's
    malformed: tuple[str, ...] = ()  # and with the configuration files of one that was not guessed


@dataclass(frozen=True)
class Coverage:
    """How far one backward call was followed."""

    place: Place
    status: Literal["followed", "partly", "not-reached"]
    launches: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    reasons: tuple[Lost, ...] = ()
    script: Path | None = None  # that gets there, or that a launch would have to start


@dataclass(frozen=True)
class Report:
    # Each finding whose story passes through the file; its squiggle may sit in another file.
    # Settings and suppression comments are not applied.
    findings: tuple[Finding, ...] = ()
    runs: tuple[Run, ...] = ()
    error: SourceError | None = None
    backwards: tuple[Coverage, ...] = ()


@dataclass(frozen=True)
class Preview:
    """Part of a report. What earlier reports said holds meanwhile, unless it is outdated."""

    findings: tuple[Finding, ...]
    outdated: frozenset[Story]


@dataclass(frozen=True)
class Suspect:
    """A write that could explain an error, however unsure the analysis is."""

    write: Write
    finding: Finding | None  # of any severity
    producer: str | None  # the operation that made the written tensor: "relu", "Linear"
    saved_by: tuple[str, ...]  # operations known to have saved it before
    family: str | None  # "float", "int", "bool", "complex"
    is_parameter: bool
    in_loop: bool
    reached: bool  # False: found in the text only
    lost: Lost | None  # why the written value is not known
