"""How a script was started, and the other ways that it would accept."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from gradguard.interpreter.machine import Machine


class Alternative(NamedTuple):
    """Another value for one option."""

    option: str  # as in `Option.name`
    arguments: tuple[str, ...]  # appended to the command line, they replace the option's value
    file: Path | None = None  # the configuration file that they select


@dataclass
class Invocation:
    arguments: tuple[str, ...]  # the command line, without the script
    folder: Path  # the working directory
    alternatives: list[Alternative] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # what the script's parser would have refused


class _HasInvocation(Protocol):
    invocation: Invocation


def invocation_of(m: Machine) -> Invocation:
    return cast(_HasInvocation, m.libraries).invocation
