from collections import Counter

import pytest

from tests.differential.generator import HEADER
from tests.differential.judge import RUNS, compare, fails_on_other_data
from tests.differential.sampling import comparisons, draw
from tests.differential.shrinking import shrink

PROGRAMS = 200
SIGMOID = HEADER + "w = torch.randn(4, requires_grad=True)\ny = w.sigmoid()\n{}\ny.sum().backward()\n"


@pytest.fixture(scope="module")
def sample():
    return [pair for pair in comparisons(PROGRAMS, seed=0) if pair[1].outcome != "discarded"]


def with_outcome(sample, outcome):
    return [text for text, comparison in sample if comparison.outcome == outcome]


def test_about_half_of_the_programs_fail_and_in_several_ways(sample):
    kinds = Counter(comparison.kind for _, comparison in sample)
    assert 0.35 * PROGRAMS < kinds[RUNS] < 0.65 * PROGRAMS
    assert {"saved-modified", "freed-graph", "leaf-write", "forbidden-view", "cut-graph", "unused-input"} <= set(kinds)


@pytest.mark.parametrize("outcome", ["false-error", "internal-error"])
def test_no_program_gets_an_error_that_it_does_not_have(sample, outcome):
    assert not (wrong := with_outcome(sample, outcome)), shrink(wrong[0])


def test_nearly_all_failing_programs_are_found(sample):
    failing = sum(comparison.kind != RUNS for _, comparison in sample)
    missed = with_outcome(sample, "missed")
    # Looser than the benchmark's 98%, since one program is 1% of this sample.
    assert len(missed) <= 0.04 * failing, shrink(missed[0])


def test_a_seed_repeats_its_programs():
    assert draw(5, 7) == draw(5, 7) != draw(5, 8)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("y += 1", "found"),
        ("y = y + 1", "quiet"),
        ("y.data += 1", "quiet"),
        ("exec(bytes(reversed(b'1 =+ y')))", "missed"),
        ("y = y.view(3)", "discarded"),
        ("if y.sum() < 0:\n    y += 1", "warning-for-other-data"),
    ],
)
def test_the_judge_tells_outcomes_apart(line, outcome):
    assert compare(SIGMOID.format(line)).outcome == outcome


def test_only_tests_on_data_are_turned_round():
    assert not fails_on_other_data(SIGMOID.format("if y.dim() > 1:\n    y += 1"))


def test_shrinking_keeps_only_what_the_disagreement_needs():
    padded = SIGMOID.format("z = y * 2\nfor n in range(2):\n    z = z.exp()\n    exec(bytes(reversed(b'1 =+ y')))")
    assert shrink(padded) == SIGMOID.format("exec(bytes(reversed(b'1 =+ y')))").replace("nn\n\n", "nn\n")
