"""How a script was started, and the other ways that it would accept."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar, cast

from gradguard.interpreter.machine import Machine

T = TypeVar("T")


class Alternative(NamedTuple):
    """Another value for one option."""

    option: str  # as in `Option.name`
    arguments: tuple[str, ...]  # appended to the command line, they replace the option's value
    file: Path | None = None  # the configuration file that they select
    is_needed: bool = False  # the option is required, and was not given


class Spelling(NamedTuple):
    """How a command line gives an option a value."""

    option: str
    before: tuple[str, ...]  # the words that come first: a flag, or stand-ins for earlier positional arguments
    prefix: str = ""  # joined to the value, as in `model=`

    def selecting(self, value: object, file: Path | None = None) -> Alternative:
        return Alternative(self.option, (*self.before, f"{self.prefix}{value}"), file)


@dataclass
class Invocation:
    arguments: tuple[str, ...]  # the command line, without the script
    folder: Path  # the working directory
    alternatives: list[Alternative] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # what the script's parser would have refused
    malformed: list[str] = field(default_factory=list)  # what is wrong with the files that it read
    search_path: list[Path] = field(default_factory=list)  # the folders that it adds to `sys.path`
    spellings: dict[str, Spelling] = field(default_factory=dict)  # of the options that take any value
    texts: dict[str, str] = field(default_factory=dict)  # the values of those that may name a file
    _offered: set[Alternative] = field(default_factory=set)
    _kept: dict[Hashable, object] = field(default_factory=dict)

    def offer(self, alternative: Alternative) -> None:
        if alternative not in self._offered:
            self._offered.add(alternative)
            self.alternatives.append(alternative)

    def complain(self, complaint: str) -> None:
        if complaint not in self.complaints:
            self.complaints.append(complaint)

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """State of the process, such as `os.environ`. It cannot live in a model, which all runs share."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(T, self._kept[key])


class _HasInvocation(Protocol):
    invocation: Invocation


def invocation_of(m: Machine) -> Invocation:
    return cast(_HasInvocation, m.libraries).invocation
