"""What a run does not know, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gradguard.interpreter.conditions import Cond
from gradguard.interpreter.frames import Site

# escape: a value goes into code that was not followed, which may have saved, kept or written it
# lost: a value comes out of such code
# untried: a flag, a configuration or a caller that was not run
# limit: a cap was met
# assumed: something is taken to be so that the code does not show
GapKind = Literal["escape", "lost", "untried", "limit", "assumed"]


@dataclass(frozen=True, slots=True, eq=False)
class Gap:
    kind: GapKind
    reason: str  # a clause that a user can read: "`backbone` is not known"
    site: Site
    cond: Cond
