"""Chooses launches toward a goal: the few that reach the lines of one file which no earlier launch reached."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, reduce
from itertools import filterfalse
from pathlib import Path

from gradguard.analysis.entries import Entry
from gradguard.analysis.launch_lines import entry_of, kind_of, line_key, parts_of, varied
from gradguard.analysis.leads import Goal, Lead, Leads
from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.verdict import line_of
from gradguard.libraries import priors
from gradguard.libraries.invocation import Alternative
from gradguard.libraries.python.process import is_placeholder
from gradguard.limits import LIMITS
from gradguard.project.scripts import Scripts
from gradguard.source.text import Place
from gradguard.stories.forks import Turn
from gradguard.stories.lines import Line


class LaunchSearch:
    def __init__(self, scripts: Scripts, run: Callable[[Entry], Outcome]) -> None:
        self.scripts, self.files, self._run = scripts, scripts.index.files, run
        self.outcomes: dict[Entry, Outcome] = {}
        self._tries = Counter[Hashable]()
        self._lines: set[Hashable] = set()
        self._leads = Leads(scripts, self.outcomes, self._is_new)
        self.searched = self._leads.searched

    @property
    def steps(self) -> int:
        return sum(outcome.steps for outcome in self.outcomes.values())

    def run(self, entry: Entry) -> Outcome:
        self._lines.add(line_key(entry))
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
            kinds = Counter(kind_of(outcome.entry) for outcome in own)
            ranked = sorted(self._untried(entries), key=lambda entry: (kinds[kind_of(entry)], _promise(entry)))
            if not ranked:
                return
            self.run(next(filterfalse(self._leads.lacks_a_file, ranked), ranked[0]))

    def pursue(self, goals: Callable[[], list[Goal]]) -> None:
        if wanted := goals():
            for outcome in [outcome for outcome in self.outcomes.values() if outcome.trains][:1]:
                turns = (turn for turn in outcome.turns if any(turn.skips(it.path, it.line) for it in wanted))
                self._change_together(outcome, turns)
        wasted = 0
        for _ in range(LIMITS.launches):
            wanted = goals()
            leads = (lead for lead in self._leads.toward(wanted) if self._tries[lead.hint] < lead.tries)
            lead = min(leads, key=self._rank, default=None)
            if lead is None or self.steps > LIMITS.launch_steps or wasted > LIMITS.fruitless_steps:
                return
            self._tries.update([lead.hint, (lead.hint, lead.entry.path)])
            outcome = self.run(lead.entry)
            wasted += outcome.steps * (len(goals()) >= len(wanted))

    def _rank(self, lead: Lead) -> tuple[int, int, int]:
        """A hint that failed with one script is tried next with another."""
        return self._tries[lead.hint], self._tries[lead.hint, lead.entry.path], lead.distance

    def explore(self, path: Path, is_exposed: bool) -> None:
        """Change the options that shape a graph: one at a time while that is cheap, and then together.

        The latter are this file's, and those of the functions that hand it a tensor which it writes to.
        """
        self.vary(LIMITS.exploring_steps, path, lambda turn: turn.shapes_graph)
        # A network that is not known, such as a pretrained one, still has a training loop around it.
        ran = sorted((it for it in self.outcomes.values() if it.ran_backward), key=lambda it: not it.trains)
        for outcome in ran[:1] if is_exposed else ():
            callers = outcome.lines.handing.get(path, ())
            untried = {turn for turn, _ in self.untried() if turn.shapes_graph and _is_in(turn, path, callers)}
            gone = self._leads.ways_gone()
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
        pending = [outcome for outcome in self.outcomes.values() if outcome.entry not in self._leads.combined]
        for outcome in pending:  # it grows as it goes
            for turn in sorted(filter(is_wanted, outcome.turns), key=lambda turn: turn.place.path != first):
                for alternative in turn.alternatives:
                    entry = varied(outcome.entry, alternative)
                    if self._is_new(entry) and (steps := steps - outcome.steps) >= 0:
                        pending.append(self.run(entry))

    def _change_together(self, base: Outcome, turns: Iterable[Turn], least: int = 2) -> None:
        """One launch tries many options. Only if it finds something are they tried singly, to name the one at fault."""
        firsts = (turn.alternatives[0] for turn in turns if turn.alternatives and not turn.would_leave)
        changes = list({it.option: it for it in firsts}.values())
        known = {line for outcome in self.outcomes.values() for line in _alarms(outcome)}
        new: set[Line] = set()
        while len(changes) >= least and self._is_new(entry := reduce(varied, changes, base.entry)):
            outcome = self.run(entry)
            if len(changes) > 1:
                self._leads.combined.add(entry)
            if (new := _alarms(outcome) - known) or outcome.ran_backward:
                break
            # One change kept it from training, and so hid the others: most likely the last that it came to.
            changed = {it.option for it in changes}
            tested = {turn.place: it.option for turn in base.turns for it in turn.alternatives if it.option in changed}
            last = next((tested[turn.place] for turn in reversed(outcome.turns) if turn.place in tested), None)
            changes = [it for it in changes if it.option != last]
        for single in self._untried(varied(base.entry, it) for it in changes)[: LIMITS.launches]:
            if new:
                new -= _alarms(self.run(single))

    def untried(self) -> Iterator[tuple[Turn, Alternative]]:
        """The other ways that the launches could have gone, and that none went."""
        singly = self.outcomes.keys() - self._leads.combined
        tried = {(entry.path, part) for entry in singly for part in parts_of(entry.arguments)}
        for outcome in self.outcomes.values():
            for turn in outcome.turns:
                yield from ((turn, it) for it in turn.alternatives if (outcome.entry.path, it.arguments) not in tried)

    def untried_launches(self) -> list[Entry]:
        """Those that are written down or that select another configuration file."""
        return self._untried(entry for outcome in self.outcomes.values() for entry in self._ways_on(outcome))

    def _is_new(self, entry: Entry) -> bool:
        return line_key(entry) not in self._lines

    def _untried(self, entries: Iterator[Entry]) -> list[Entry]:
        return [entry for entry in dict.fromkeys(entries) if self._is_new(entry)]

    def _ways_on(self, outcome: Outcome) -> Iterator[Entry]:
        entry = outcome.entry
        yield from self._leads.written(entry)
        for it in outcome.alternatives:
            if it.file or it.is_needed or not it.arguments[0].startswith("-"):
                yield varied(entry, it)


@lru_cache(maxsize=4096)
def _promise(entry: Entry) -> tuple[bool, bool]:
    """Lowest for a launch that trains, and has no blanks that its reader was to fill in."""
    return not priors.launches_training(entry.arguments), any(map(is_placeholder, entry.arguments))


def _is_in(turn: Turn, path: Path, functions: Iterable[Place]) -> bool:
    at = turn.place
    return at.path == path or any(at.path == it.path and it.line <= at.line <= it.end_line for it in functions)


def _alarms(outcome: Outcome) -> set[Line]:
    return {line_of(story) for story in outcome.stories if story.severity != "information"}
