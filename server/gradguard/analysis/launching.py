"""Chooses launches toward a goal: the few that reach the lines of one file which no earlier launch reached."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, lru_cache, reduce
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.verdict import line_of
from gradguard.interpreter.outline import folded
from gradguard.libraries import priors
from gradguard.libraries.invocation import Alternative
from gradguard.libraries.python.folders import SOURCE_SUFFIXES
from gradguard.libraries.python.process import is_placeholder
from gradguard.limits import LIMITS
from gradguard.project.scripts import Scripts
from gradguard.source.launch import Launch
from gradguard.source.text import Place
from gradguard.stories.forks import Turn
from gradguard.stories.lines import Line

_WORD = re.compile(r"[A-Za-z][\w-]*")
_ASKS_FOR_HELP = frozenset(["-h", "--help", "--version"])
_TRIES_FOR_A_HINT = 2


class Goal(NamedTuple):
    """A line that no launch has reached."""

    path: Path
    line: int
    around: range  # the lines of its function
    names: dict[str, int]  # that could select it, each with how many steps away it is


class _Lead(NamedTuple):
    distance: int
    hint: Hashable  # why it may get there
    entry: Entry
    tries: int = _TRIES_FOR_A_HINT  # after which the hint is dropped


@lru_cache(maxsize=4096)
def entry_of(launch: Launch) -> Entry:
    folder = None if launch.folder == launch.script.parent else launch.folder
    return Entry(launch.script, "script", arguments=launch.arguments, folder=folder)


@lru_cache(maxsize=4096)
def varied(entry: Entry, alternative: Alternative) -> Entry:
    first, size = alternative.arguments[0], len(alternative.arguments)
    kept = (it for it in _options(entry.arguments) if not (it[0] == first and len(it) == size and first[0] == "-"))
    return entry._replace(arguments=(*chain(*kept), *alternative.arguments), is_guessed=True)


class LaunchSearch:
    def __init__(self, scripts: Scripts, run: Callable[[Entry], Outcome]) -> None:
        self.scripts, self.files, self._run = scripts, scripts.index.files, run
        self.outcomes: dict[Entry, Outcome] = {}
        self.searched: set[Path] = set()
        self._tries = Counter[Hashable]()
        self._lines: set[Hashable] = set()
        self._words = cache(self._words_of)
        self._combined: set[Entry] = set()  # one of their options may hide another

    @property
    def steps(self) -> int:
        return sum(outcome.steps for outcome in self.outcomes.values())

    def run(self, entry: Entry) -> Outcome:
        self._lines.add(_line(entry))
        self.outcomes[entry] = self._run(entry)
        return self.outcomes[entry]

    def start(self, script: Path) -> None:
        """The user's own launches, or else the script's defaults."""
        named = [entry_of(launch) for launch in self.files.settings.launches if launch.script == script]
        for entry in named or [Entry(script, "script")]:
            self.run(entry)

    def get_going(self, script: Path) -> None:
        """A script may need arguments to train at all: a configuration, a subcommand, a model's name."""
        for _ in range(LIMITS.starting_launches):
            own = [outcome for entry, outcome in self.outcomes.items() if entry.path == script]
            is_promising = any(it.stopped or (it.ran_with_grad and len(own) < 3) for it in own)
            may_train = is_promising or priors.is_training_script(script.stem)
            if any(it.trains and not (it.is_refused or it.lacks_configuration) for it in own) or not may_train:
                return
            if sum(outcome.steps for outcome in own[1:] if outcome.ran_backward) > LIMITS.ready_launch_steps:
                return  # they get to the backward, and something else hides the model
            entries = (entry for outcome in own[:2] for entry in self._ways_on(outcome))
            if own[-1].is_refused and (own[-1].trains or not self.scripts.launches.of(script)):
                entries = (
                    varied(own[-1].entry, it) for turn in own[-1].turns if turn.raised for it in turn.alternatives
                )
            # Launches that are written down side by side differ little, so each try takes another kind.
            kinds = Counter(_kind(outcome.entry) for outcome in own)
            ranked = sorted(self._untried(entries), key=lambda entry: (kinds[_kind(entry)], _promise(entry)))
            if not ranked:
                return
            self.run(next(filterfalse(self._lacks_a_file, ranked), ranked[0]))

    def _lacks_a_file(self, entry: Entry) -> bool:
        """Docs outlive the configurations that they name."""
        named = [(name, path) for name, path in _files_named(entry) if "/" in name and path.suffix in (".yaml", ".yml")]
        self.searched.update(path for _, path in named)
        return any(self.files.is_inside(path, entry.path) and not self.files.words(path) for _, path in named)

    def pursue(self, goals: Callable[[], list[Goal]]) -> None:
        if wanted := goals():
            for outcome in [outcome for outcome in self.outcomes.values() if outcome.trains][:1]:
                turns = (turn for turn in outcome.turns if any(turn.skips(it.path, it.line) for it in wanted))
                self._change_together(outcome, turns)
        wasted = 0
        for _ in range(LIMITS.launches):
            wanted = goals()
            leads = (lead for lead in self._leads(wanted) if self._tries[lead.hint] < lead.tries)
            lead = min(leads, key=self._rank, default=None)
            if lead is None or self.steps > LIMITS.launch_steps or wasted > LIMITS.fruitless_steps:
                return
            self._tries.update([lead.hint, (lead.hint, lead.entry.path)])
            outcome = self.run(lead.entry)
            wasted += outcome.steps * (len(goals()) >= len(wanted))

    def _rank(self, lead: _Lead) -> tuple[int, int, int]:
        """A hint that failed with one script is tried next with another."""
        return self._tries[lead.hint], self._tries[lead.hint, lead.entry.path], lead.distance

    def explore(self, path: Path, is_exposed: bool) -> None:
        """Change the options that shape a graph: one at a time while that is cheap, and then this file's together."""
        self.vary(LIMITS.exploring_steps, path, lambda turn: turn.shapes_graph)
        for outcome in [outcome for outcome in self.outcomes.values() if outcome.trains and is_exposed][:1]:
            untried = {turn for turn, _ in self.untried() if turn.shapes_graph and turn.place.path == path}
            gone = self._ways_gone()
            self._change_together(outcome, (it for it in outcome.turns if it in untried and it.place not in gone), 1)

    def try_other_models(self, path: Path) -> None:
        """What a write to a model's result does hangs on the model, which any other launch may change."""
        steps = LIMITS.ready_launch_steps
        while (entries := self.untried_launches()) and (steps := steps - self._dearest()) >= 0:
            self.run(min(entries, key=_promise))
        self.vary(steps, path, lambda turn: not turn.skipped_lines)

    def _dearest(self) -> int:
        return max(outcome.steps for outcome in self.outcomes.values())

    def vary(self, steps: int, first: Path, is_wanted: Callable[[Turn], bool] = lambda turn: True) -> None:
        """Change one option at a time, within a budget. Those that the file `first` tests come first."""
        pending = [outcome for outcome in self.outcomes.values() if outcome.entry not in self._combined]
        for outcome in pending:  # it grows as it goes
            for turn in sorted(filter(is_wanted, outcome.turns), key=lambda turn: turn.place.path != first):
                for alternative in turn.alternatives:
                    entry = varied(outcome.entry, alternative)
                    if self._is_new(entry) and (steps := steps - outcome.steps) >= 0:
                        pending.append(self.run(entry))

    def _ways_gone(self) -> set[Place]:
        """The tests that have gone both ways."""
        ways = {(turn.place, turn.skipped_lines) for outcome in self.outcomes.values() for turn in outcome.turns}
        return {place for place, count in Counter(place for place, _ in ways).items() if count > 1}

    def _change_together(self, base: Outcome, turns: Iterable[Turn], least: int = 2) -> None:
        """One launch tries many options. Only if it finds something are they tried singly, to name the one at fault."""
        firsts = (turn.alternatives[0] for turn in turns if turn.alternatives and not turn.would_leave)
        changes = list({it.option: it for it in firsts}.values())
        entry = reduce(varied, changes, base.entry)
        if len(changes) < least or not self._is_new(entry):
            return
        known = {line for outcome in self.outcomes.values() for line in _alarms(outcome)}
        new = _alarms(self.run(entry)) - known
        if len(changes) > 1:
            self._combined.add(entry)
        for single in self._untried(varied(base.entry, it) for it in changes)[: LIMITS.launches]:
            if new:
                new -= _alarms(self.run(single))

    def untried(self) -> Iterator[tuple[Turn, Alternative]]:
        """The other ways that the launches could have gone, and that none went."""
        singly = self.outcomes.keys() - self._combined
        tried = {(entry.path, part) for entry in singly for part in _parts(entry.arguments)}
        for outcome in self.outcomes.values():
            for turn in outcome.turns:
                yield from ((turn, it) for it in turn.alternatives if (outcome.entry.path, it.arguments) not in tried)

    def untried_launches(self) -> list[Entry]:
        """Those that are written down or that select another configuration file."""
        return self._untried(entry for outcome in self.outcomes.values() for entry in self._ways_on(outcome))

    def _is_new(self, entry: Entry) -> bool:
        return _line(entry) not in self._lines

    def _untried(self, entries: Iterator[Entry]) -> list[Entry]:
        return [entry for entry in dict.fromkeys(entries) if self._is_new(entry)]

    def _written(self, entry: Entry) -> Iterator[Entry]:
        """Those of a script, once it has run with its defaults."""
        written = () if entry.arguments else self.scripts.launches.of(entry.path)
        return (entry_of(launch) for launch in written if _ASKS_FOR_HELP.isdisjoint(launch.arguments))

    def _ways_on(self, outcome: Outcome) -> Iterator[Entry]:
        entry = outcome.entry
        yield from self._written(entry)
        for it in outcome.alternatives:
            if it.file or it.is_needed or not it.arguments[0].startswith("-"):
                yield varied(entry, it)

    def _leads(self, goals: list[Goal]) -> Iterator[_Lead]:
        if not goals:
            return
        names: dict[str, int] = {}
        for goal in goals:
            for name, steps in goal.names.items():
                names[name] = min(steps, names.get(name, steps))
        wanted = {folded(name): distance for name, distance in names.items()}
        # The launches that got furthest are built on first.
        outcomes = sorted(
            self.outcomes.values(), key=lambda it: (not it.trains, it.lacks_configuration, it.entry in self._combined)
        )
        training = {outcome.entry.path for outcome in outcomes if outcome.trains}
        # Changes are not piled on a launch that fails to train, where another does.
        outcomes = [
            it
            for it in outcomes
            if it.trains or not (it.entry.path in training or (training and it.ran_backward)) or not it.entry.arguments
        ]
        gone = self._ways_gone()
        for outcome in outcomes:
            for turn in outcome.turns if outcome.trains or not (training and outcome.ran_backward) else ():
                is_spent = turn.place in gone and len(turn.alternatives) == 1 and not turn.constants
                if not is_spent and (distance := _distance(turn, goals, names)) is not None:
                    wanted.update((folded(word), distance + 1) for word in turn.constants if folded(word) not in wanted)
                    for alternative in turn.alternatives:
                        if self._is_new(entry := varied(outcome.entry, alternative)):
                            yield _Lead(
                                distance, (turn.place, alternative), entry, 1 if distance else _TRIES_FOR_A_HINT
                            )
        # A word that every launch so far has held selects nothing.
        best = [it for it in outcomes if it.trains and not it.lacks_configuration] or outcomes
        common = frozenset.intersection(*(self._words(outcome.entry) for outcome in best)) if best else ()
        for word in common:
            wanted.pop(word, None)
        for entry, words in self._candidates(outcomes):
            if (hits := [(wanted[word], word) for word in wanted.keys() & words]) and self._is_new(entry):
                distance, word = min(hits)
                yield _Lead(2 * distance + (not priors.launches_training(entry.arguments)), word, entry)

    def _candidates(self, outcomes: list[Outcome]) -> Iterator[tuple[Entry, frozenset[str]]]:
        """Other launches, each with the words that it adds. A change is tried on the best launch that offers it."""
        offered: set[tuple[Path, Alternative]] = set()
        for outcome in outcomes:
            base = outcome.entry
            yield from ((entry, self._words(entry)) for entry in self._written(base))
            for alternative in outcome.alternatives:
                if (base.path, alternative) not in offered and self._is_new(entry := varied(base, alternative)):
                    offered.add((base.path, alternative))
                    yield entry, self._words(base._replace(arguments=alternative.arguments)) - self._words(base)
            for turn in outcome.turns if outcome.trains else ():
                for key in turn.alternatives if not turn.skipped_lines and len(turn.alternatives) > 1 else ():
                    if (base.path, key) not in offered:
                        offered.add((base.path, key))
                        yield varied(base, key), frozenset([folded(key.arguments[-1].rpartition("=")[2])])

    def _words_of(self, entry: Entry) -> frozenset[str]:
        """Of its arguments, and of the files that they name."""
        found = _words_in(entry.arguments)
        for _, path in _files_named(entry):
            if self.files.is_inside(path, entry.path):
                self.searched.add(path)
                found |= self.files.words(path)
        return found


@lru_cache(maxsize=4096)
def _words_in(arguments: tuple[str, ...]) -> frozenset[str]:
    return frozenset(folded(word) for argument in arguments for word in _WORD.findall(argument))


@lru_cache(maxsize=4096)
def _files_named(entry: Entry) -> list[tuple[str, Path]]:
    names = (argument.rpartition("=")[2] for argument in entry.arguments)
    named = (name for name in names if os.path.splitext(name)[1] in SOURCE_SUFFIXES and "\0" not in name)
    return [(name, Path(os.path.normpath((entry.folder or entry.path.parent) / name))) for name in named]


def _distance(turn: Turn, goals: list[Goal], names: dict[str, int]) -> int | None:
    """How near to a goal the code is that the turn skipped."""
    if any(turn.skips(goal.path, goal.line) for goal in goals):
        return 0
    before = (goal for goal in goals if goal.around.start <= turn.place.line < goal.line)
    if turn.left_early and any(turn.place.path == goal.path for goal in before):
        return 2
    return min((2 * names[name] + 1 for name in turn.skipped_names & names.keys()), default=None)


@lru_cache(maxsize=4096)
def _promise(entry: Entry) -> tuple[bool, bool]:
    """Lowest for a launch that trains, and has no blanks that its reader was to fill in."""
    return not priors.launches_training(entry.arguments), any(map(is_placeholder, entry.arguments))


def _alarms(outcome: Outcome) -> set[Line]:
    return {line_of(story) for story in outcome.stories if story.severity != "information"}


@lru_cache(maxsize=4096)
def _line(entry: Entry) -> Hashable:
    """Command lines that differ only in order are one launch."""
    return entry.path, entry.folder, frozenset(_options(entry.arguments))


def _options(arguments: tuple[str, ...]) -> list[tuple[str, ...]]:
    options: list[tuple[str, ...]] = []
    for argument in arguments:
        if argument.startswith("-") or "=" in argument or not options:
            options.append(())
        options[-1] += (argument,)
    return options


def _parts(arguments: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (arguments[start:end] for start in range(len(arguments)) for end in range(start + 1, start + 4))


@lru_cache(maxsize=4096)
def _kind(entry: Entry) -> Hashable:
    return entry.is_guessed, frozenset(option[0] for option in _options(entry.arguments))
