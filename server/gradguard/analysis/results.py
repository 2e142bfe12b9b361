"""What the analysis hands to the front doors and to the fixes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from gradguard.rules.finding import Finding
from gradguard.rules.story import Lost, Write
from gradguard.source.text import SourceError


class Cancelled(BaseException):
    """The caller's `cancelled` returned true. The workspace stays usable."""


@dataclass(frozen=True)
class Run:
    """One entry point that was analysed. Several files' reports may hold the same run."""

    name: str  # unique: "path:Class.method"
    budget_hit: bool = False
    internal_error: str | None = None  # a traceback
    unknowns: Counter[str] = field(default_factory=Counter, compare=False)  # by reason


@dataclass(frozen=True)
class Report:
    # Each finding whose story passes through the file; its squiggle may sit in another file.
    # Settings and suppression comments are not applied.
    findings: tuple[Finding, ...] = ()
    runs: tuple[Run, ...] = ()
    error: SourceError | None = None


@dataclass(frozen=True)
class Trial:
    """The analysis of a file with some texts replaced, to compare with another trial."""

    findings: tuple[Finding, ...]
    unknowns: int
    failed: bool  # a text does not parse, or a run ended early
    # By entry point: a digest of the values that reach a loss or leave the tape. It is the same for
    # in-place and out-of-place forms, clones and detaches, unless some alias then reads other values.
    values: dict[str, tuple[int, ...]]
    # By entry point, then by backward in the order they ran: (digest of the loss, leaves it reaches).
    reach: dict[str, tuple[tuple[int, frozenset[int]], ...]]
    # By entry point: the leaves that some optimizer stepped while they had a gradient.
    stepped: dict[str, frozenset[int]]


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
