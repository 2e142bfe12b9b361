"""A loss with no graph is told as cut at, needed by."""

import pytest

from tests.runtime.harness import named

PROGRAMS = {
    "detach": "y = w.exp().detach()  # cut",
    "data": "y = w.exp().data  # cut",
    "argmax": "y = w.argmax(0).float()  # cut",
    "a comparison": "y = (w > 0.5).float()  # cut",
    "no_grad": "with torch.no_grad():  # cut\n    y = w.exp()",
    "a mode that was left off": "torch.set_grad_enabled(False)  # cut\ny = w.exp()",
    "frozen weights": "net = nn.Linear(4, 4)\nnet.requires_grad_(False)  # cut\ny = net(torch.ones(4))",
    "after a cut that does not matter": "shown = w.sum().detach()\ny = w.exp().detach()  # cut",
}
END = "\nloss = (y * 2).sum()\nloss.backward()  # backward\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_cut_is_named(run, marked, name):
    outcome = run(PROGRAMS[name] + END)
    assert outcome.status == 1
    assert "gradguard: cut-graph" in outcome.stderr
    assert named(outcome.stderr, "cut at") == marked("cut")
    assert named(outcome.stderr, "needed by") == marked("backward")


def test_a_number_is_only_a_suspect(run, marked):
    outcome = run("value = w.sum().item()  # cut\ny = torch.tensor(value)" + END)
    assert named(outcome.stderr, "perhaps cut at") == marked("cut")


def test_no_line_is_blamed_for_a_loss_that_never_had_a_graph(run):
    outcome = run("y = torch.ones(4)" + END)
    assert "gradguard: cut-graph" in outcome.stderr
    assert named(outcome.stderr, "cut at") == []


def test_a_cut_in_a_program_that_works_is_not_told(run):
    outcome = run("y = w * w.detach()" + END)
    assert (outcome.status, outcome.stderr) == (0, "")
