"""Draws programs with hypothesis and compares the two verdicts on each."""

import hypothesis

from tests.differential.generator import programs
from tests.differential.judge import compare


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
    seen, batch = set(), 0
    while count > 0:
        texts = [text for text in draw(min(count + 1, 500), f"{seed}/{batch}") if text not in seen][:count]
        seen.update(texts)
        batch += 1
        for text, comparison in zip(texts, map(compare, texts), strict=True):
            count -= comparison.outcome != "discarded"
            yield text, comparison
