"""Scores the labelled programs of tests/corpus, as `python -m benchmarks.cases` does."""

from dataclasses import replace

import pytest

from benchmarks.cases import LABELLED, programs, score

PROGRAMS = [program for folder in LABELLED for program in programs(folder)]
SCRIPTED = "the label is on the call, as PyTorch cannot be traced inside TorchScript; the squiggle is on the write"
KNOWN_FAILURES = {
    "fresh/cases/scripted-gate-fused-add/bad": SCRIPTED,
    "fresh/cases/scripted-gate-fused-add/alone": SCRIPTED,
    "fresh/cases/neural-memory-write/alone": "the state is set by a method that only main.py calls",
    "cases/span-reader-distillation/alone": "only main.py shows that two readers are given the same labels",
    "cases/gate-backward-reuses-saved/alone": "the write is in a custom backward, which only a script's backward runs",
    "cases/symmetric-sums-recurrence/alone": "only main.py shows that the file, which never names torch, gets tensors",
}


@pytest.fixture(scope="module")
def scores():
    return {program.name: score(program) for program in PROGRAMS}


def expecting(name):
    reason = KNOWN_FAILURES.get(name)
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason, strict=True)] * bool(reason))


@pytest.mark.parametrize("name", [expecting(program.name) for program in PROGRAMS])
def test_a_fault_is_found_on_its_line_and_correct_code_is_left_alone(name, scores):
    assert scores[name].right, scores[name].squiggles


def test_no_program_meets_an_internal_error(scores):
    assert {name: result.internal_errors for name, result in scores.items() if result.internal_errors} == {}


def test_strays_are_at_most_one_in_five_programs(scores):
    assert sum(result.strays for result in scores.values()) <= sum(program.role == "bad" for program in PROGRAMS) / 5


def test_every_known_failure_names_a_program(scores):
    assert set(KNOWN_FAILURES) <= set(scores)


def test_a_finding_on_another_line_is_a_stray_and_no_find():
    program = next(p for p in PROGRAMS if p.name == "cases/founding-layer-writes-its-input/bad")
    result = score(replace(program, truth={**program.truth, "at": [{"path": "main.py", "first": 1, "last": 1}]}))
    assert not result.right
    assert result.strays == len(result.squiggles) > 0
