"""What a run computed, as plain data that another run's can be compared with."""

from __future__ import annotations

from dataclasses import dataclass

from gradguard.analysis.entries import Start
from gradguard.libraries.pytorch.run import tape_of


@dataclass(frozen=True)
class Transcript:
    values: tuple[int, ...] = ()
    reach: tuple[tuple[int, frozenset[int]], ...] = ()
    stepped: frozenset[int] = frozenset()


def transcript_of(start: Start) -> Transcript:
    """Empty unless the run was traced."""
    digest = tape_of(start.m).digest
    if digest is None:
        return Transcript()
    return Transcript(tuple(digest.observed), tuple(digest.losses), frozenset(digest.stepped))
