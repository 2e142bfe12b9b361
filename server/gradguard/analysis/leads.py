"""Which launches may get to a line: by the tests that skipped it, and by the names that select it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.entries import Entry
from gradguard.analysis.launch_lines import entry_of, files_named, varied, words_in
from gradguard.analysis.outcomes import Outcome
from gradguard.interpreter.outline import folded
from gradguard.libraries import priors
from gradguard.libraries.invocation import Alternative
from gradguard.project.scripts import Scripts
from gradguard.source.text import Place
from gradguard.stories.forks import Turn

_ASKS_FOR_HELP = frozenset(["-h", "--help", "--version"])
TRIES_FOR_A_HINT = 2


class Goal(NamedTuple):
    """A line that no launch has reached."""

    path: Path
    line: int
    around: range  # the lines of its function
    names: dict[str, int]  # that could select it, each with how many steps away it is


class Lead(NamedTuple):
    distance: int
    hint: Hashable  # why it may get there
    entry: Entry
    tries: int = TRIES_FOR_A_HINT  # after which the hint is dropped


class Leads:
    def __init__(self, scripts: Scripts, outcomes: dict[Entry, Outcome], is_new: Callable[[Entry], bool]) -> None:
        self.scripts, self.files, self.outcomes, self._is_new = scripts, scripts.index.files, outcomes, is_new
        self.searched: set[Path] = set()
        self.combined: set[Entry] = set()  # one of their options may hide another
        self._words = cache(self._words_of)

    def ways_gone(self) -> set[Place]:
        """The tests that have gone both ways."""
        ways = {(turn.place, turn.skipped_lines) for outcome in self.outcomes.values() for turn in outcome.turns}
        return {place for place, count in Counter(place for place, _ in ways).items() if count > 1}

    def written(self, entry: Entry) -> Iterator[Entry]:
        """Those of a script, once it has run with its defaults."""
        written = () if entry.arguments else self.scripts.launches.of(entry.path)
        return (entry_of(launch) for launch in written if _ASKS_FOR_HELP.isdisjoint(launch.arguments))

    def lacks_a_file(self, entry: Entry) -> bool:
        """Docs outlive the configurations that they name."""
        named = [(name, path) for name, path in files_named(entry) if "/" in name and path.suffix in (".yaml", ".yml")]
        self.searched.update(path for _, path in named)
        return any(self.files.is_inside(path, entry.path) and not self.files.words(path) for _, path in named)

    def toward(self, goals: list[Goal]) -> Iterator[Lead]:
        if not goals:
            return
        names: dict[str, int] = {}
        for goal in goals:
            for name, steps in goal.names.items():
                names[name] = min(steps, names.get(name, steps))
        wanted = {folded(name): distance for name, distance in names.items()}
        # The launches that got furthest are built on first.
        outcomes = sorted(
            self.outcomes.values(), key=lambda it: (not it.trains, it.lacks_configuration, it.entry in self.combined)
        )
        training = {outcome.entry.path for outcome in outcomes if outcome.trains}
        # Changes are not piled on a launch that fails to train, where another does.
        outcomes = [
            it
            for it in outcomes
            if it.trains or not (it.entry.path in training or (training and it.ran_backward)) or not it.entry.arguments
        ]
        gone = self.ways_gone()
        for outcome in outcomes:
            for turn in outcome.turns if outcome.trains or not (training and outcome.ran_backward) else ():
                is_spent = turn.place in gone and len(turn.alternatives) == 1 and not turn.constants
                if not is_spent and (distance := _distance(turn, goals, names)) is not None:
                    wanted.update((folded(word), distance + 1) for word in turn.constants if folded(word) not in wanted)
                    for alternative in turn.alternatives:
                        if self._is_new(entry := varied(outcome.entry, alternative)):
                            yield Lead(distance, (turn.place, alternative), entry, 1 if distance else TRIES_FOR_A_HINT)
        # A word that every launch so far has held selects nothing.
        best = [it for it in outcomes if it.trains and not it.lacks_configuration] or outcomes
        common = frozenset.intersection(*(self._words(outcome.entry) for outcome in best)) if best else ()
        for word in common:
            wanted.pop(word, None)
        for entry, words in self._candidates(outcomes):
            if (hits := [(wanted[word], word) for word in wanted.keys() & words]) and self._is_new(entry):
                distance, word = min(hits)
                yield Lead(2 * distance + (not priors.launches_training(entry.arguments)), word, entry)

    def _candidates(self, outcomes: list[Outcome]) -> Iterator[tuple[Entry, frozenset[str]]]:
        """Other launches, each with the words that it adds. A change is tried on the best launch that offers it."""
        offered: set[tuple[Path, Alternative]] = set()
        for outcome in outcomes:
            base = outcome.entry
            yield from ((entry, self._words(entry)) for entry in self.written(base))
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
        found = words_in(entry.arguments)
        for _, path in files_named(entry):
            if self.files.is_inside(path, entry.path):
                self.searched.add(path)
                found |= self.files.words(path)
        return found


def _distance(turn: Turn, goals: list[Goal], names: dict[str, int]) -> int | None:
    """How near to a goal the code is that the turn skipped."""
    if any(turn.skips(goal.path, goal.line) for goal in goals):
        return 0
    before = (goal for goal in goals if goal.around.start <= turn.place.line < goal.line)
    if turn.left_early and any(turn.place.path == goal.path for goal in before):
        return 2
    return min((2 * names[name] + 1 for name in turn.skipped_names & names.keys()), default=None)
