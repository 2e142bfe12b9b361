"""A run that has ended, and how it was started."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.machine import Machine

EntryKind = Literal["script", "class", "function", "method"]


@dataclass(frozen=True)
class Trace:
    m: Machine
    kind: EntryKind
    label: str
    second_call: int | None = None  # when an entry point's second call began, on the tape's clock
    stop: Gap | None = None  # why it ended early, if it did
