"""What a fix that changes training must still keep of the author's meaning."""

from __future__ import annotations

from collections.abc import Iterator

from gradguard.analysis.transcripts import Transcript
from gradguard.analysis.trials import Trial, TrialRun
from gradguard.fixes.candidate import Candidate, Keeps


def is_kept(step: Candidate, before: Trial, after: Trial) -> bool:
    """By one rewrite."""
    for old, new in _pairs(before, after):
        was, now = old.transcript, new.transcript
        if new.unknowns > old.unknowns or not _still_trains(step.keeps, was, now):
            return False
        if (step.moves and not _moves_no_state(was, now)) or (step.cuts and not _cuts_little(step.cuts, was, now)):
            return False
    return True


def stops_training(before: Trial, after: Trial) -> bool:
    """Whether some weight no longer learns through an operation that it learnt through."""
    return any(
        was.uses - now.uses
        for old, new in _pairs(before, after)
        for was, now in zip(old.transcript.lessons, new.transcript.lessons, strict=False)
    )


def _pairs(before: Trial, after: Trial) -> Iterator[tuple[TrialRun, TrialRun]]:
    """Where a launch trains, a definition that ran on guessed arguments has nothing to add."""
    whole = {name: run for name, run in before.runs.items() if run.is_whole}
    is_launched = any(run.alone is None and run.transcript.lessons for run in whole.values())
    return ((run, after.runs[name]) for name, run in whole.items() if not (is_launched and run.alone))


def _still_trains(keeps: Keeps, was: Transcript, now: Transcript) -> bool:
    if (keeps in ("values", "copy", "training") and was.values != now.values) or not was.stepped <= now.stepped:
        return False
    if sum(lesson.inputs for lesson in now.lessons) < sum(lesson.inputs for lesson in was.lessons):
        return False  # `autograd.grad` would be asked about a tensor that needs no grad
    if keeps == "leaves" and [leaves for _, leaves in was.reach] != [leaves for _, leaves in now.reach]:
        return False
    if keeps == "losses":
        return set(was.reach) == set(now.reach)
    return _training_count(now, was.stepped) >= _training_count(was, was.stepped)


def _training_count(transcript: Transcript, stepped: frozenset[int]) -> int:
    """How many backwards reach a stepped parameter or, with no optimizer in view, any leaf."""
    return sum(bool(leaves & stepped if stepped else leaves) for _, leaves in transcript.reach)


def _moves_no_state(was: Transcript, now: Transcript) -> bool:
    """Nothing that training keeps is made more often, and no step takes in the gradient of another loss."""
    is_remade = now.leaves > was.leaves or now.optimizers > was.optimizers
    return not is_remade and all(now.teachers.get(leaf, losses) <= losses for leaf, losses in was.teachers.items())


def _cuts_little(cuts: str, was: Transcript, now: Transcript) -> bool:
    pairs = list(zip(was.lessons, now.lessons, strict=False))
    if cuts == "others":
        return all(old.edges == new.edges for old, new in pairs)
    return all(old.current in (None, new.current) for old, new in pairs)
