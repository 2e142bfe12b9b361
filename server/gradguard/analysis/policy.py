"""Which findings the user wants to see, and how severe: settings and suppression comments, applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gradguard.rules import RULES
from gradguard.rules.finding import Finding
from gradguard.source.settings import Settings
from gradguard.source.suppressions import suppressions
from gradguard.source.text import Source, SourceError

INVALID_SYNTAX = "invalid-syntax"
UNUSED_SUPPRESSION = "unused-suppression"


def apply_policy(findings: Iterable[Finding], settings: Settings, source: Callable[[Path], Source]) -> list[Finding]:
    """The findings that are selected and not suppressed, at their configured severities."""
    severities = dict(settings.severity)
    return [
        replace(finding, severity=severities[finding.rule]) if finding.rule in severities else finding
        for finding in findings
        if settings.reports(finding.rule, finding.place.path) and not _is_suppressed(finding, source)
    ]


def unused_suppressions(findings: Sequence[Finding], source: Source) -> list[Finding]:
    """A finding for each of the file's comments that covers none of these, which no policy has filtered yet."""
    own = [finding for finding in findings if finding.place.path == source.path]
    unused = []
    for comment in suppressions(source):
        if comment.rule == UNUSED_SUPPRESSION or any(comment.covers(finding.rule, finding.place) for finding in own):
            continue
        where = "in this file" if comment.lines is None else "on this line"
        if comment.rule is None:
            message = f"There is no finding to ignore {where}."
        elif comment.rule in RULES:
            message = f"There is no `{comment.rule}` finding to ignore {where}."
        else:
            message = f"There is no rule named `{comment.rule}`."
        unused.append(Finding(UNUSED_SUPPRESSION, "warning", message, comment.place))
    return unused


def _is_suppressed(finding: Finding, source: Callable[[Path], Source]) -> bool:
    try:
        comments = suppressions(source(finding.place.path))
    except SourceError:
        return False
    if finding.rule == UNUSED_SUPPRESSION:
        # Else a bare `ignore` would hide that it is unused.
        comments = tuple(comment for comment in comments if comment.rule)
    return any(comment.covers(finding.rule, finding.place) for comment in comments)
