"""Draws programs with hypothesis and compares the two verdicts on each."""

import itertools

import hypothesis

from tests.differential.generator import programs
from tests.differential.judge import compare

BATCH = 100


def draw(count, seed):
    """About `count` different programs."""
    drawn = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs())
    def collect(text):
        drawn[text] = None

    collect()
    return list(drawn)


def comparisons(count, seed, map=map):
    """(program, comparison), until `count` of them were not discarded."""
    texts = _without_end(seed)
    while count:
        for text, comparison in map(_compared, itertools.islice(texts, count)):
            count -= comparison.outcome != "discarded"
            yield text, comparison


def _compared(text):
    return text, compare(text)


def _without_end(seed):
    # Hypothesis starts each run with its simplest example.
    seen = set()
    for batch in itertools.count():
        texts = [text for text in draw(BATCH, f"{seed}/{batch}") if text not in seen]
        seen.update(texts)
        yield from texts
