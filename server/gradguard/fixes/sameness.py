"""Decides whether a rewrite is safe: the same values for every reader, and the same graph for each loss."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from gradguard.analysis.transcripts import Line, Transcript
from gradguard.analysis.trials import Definition, Trial, TrialRun
from gradguard.fixes.alignment import Alignment
from gradguard.fixes.callers import are_all_seen, definition_at
from gradguard.fixes.candidate import Keeps
from gradguard.fixes.draft import Draft


class Sameness:
    """Of two drafts. `trial_of` gives the earlier one's trial for a definition's file."""

    def __init__(self, before: Draft, after: Draft, trial_of: Callable[[Definition], Trial]) -> None:
        self._draft, self._alignment = before, Alignment(before, after)
        self.edited = _edited_lines(before, after)
        self.is_seen = cache(lambda definition: are_all_seen(before, trial_of(definition), definition))

    def holds(self, keeps: Iterable[Keeps], before: Trial, after: Trial) -> bool:
        kinds = set(keeps)
        return not after.failed and all(
            self._holds_in(kinds, run, after.runs[name])
            for name, run in before.runs.items()
            # Guesses at a definition's arguments add nothing where its real callers ran.
            if not (run.alone and self.is_seen(run.alone))
        )

    def _holds_in(self, keeps: set[Keeps], before: TrialRun, after: TrialRun) -> bool:
        old, new = before.transcript, after.transcript
        reads = [
            read for path, spans in old.reads.items() for span, read in spans.items() if (path, span[0]) in self.edited
        ]
        if keeps == {"copy"} and (not before.is_whole or any(read.was_unknown for read in reads)):
            return True  # this run cannot follow the copy, which is right whatever it is a copy of
        if not before.is_whole:
            return not reads
        if after.unknowns > before.unknowns or (keeps != {"copy"} and not self.edited.isdisjoint(old.lost_writes)):
            return False
        differences = list(self._alignment.differences(old.reads, new.reads))
        if any(was.values != now.values for _, _, was, now in differences) or old.stepped != new.stepped:
            return False
        if (old.values, old.left) != (new.values, new.left) or not old.leaf_variables <= new.leaf_variables:
            return False
        if keeps == {"update"}:
            return self._only_updates(old, new)
        return not differences and old.graphs == new.graphs and self._keeps_effects(old, new)

    def _only_updates(self, old: Transcript, new: Transcript) -> bool:
        """No loss goes through the writes, or they are to trained leaves, which start afresh from their new values."""
        uses = [old.leaf_writes.get(line) for line in self.edited & old.refused]
        if not all(uses):
            return False  # an operation with no derivative, such as `gt_`, leaves no trace in the graph
        is_update = all(use and use.is_trained and not use.takes_in_graph for use in uses)
        return old.graphs == new.graphs or (bool(uses) and is_update and self.edited.isdisjoint(old.graph_writes))

    def _keeps_effects(self, old: Transcript, new: Transcript) -> bool:
        """A function may stop writing to its argument only if every caller was seen not to mind."""
        for path, span, _, _ in self._alignment.differences(old.effects, new.effects):
            definition = definition_at(self._draft.read(path), span[0])
            if definition and not self.is_seen(definition):
                return False
        return True


def _edited_lines(before: Draft, after: Draft) -> set[Line]:
    """The lines of the earlier draft's statements that were changed."""
    return {
        (path, line)
        for path in after.texts
        if after.texts[path] != before.texts.get(path)
        for line in before.read(path).changed_lines(after.texts[path])
    }
