"""The manual's examples, judged by PyTorch and by the analysis."""

import re
from pathlib import Path

import pytest
import torch
from gradguard.rules import RULES
from gradguard.rules.manual import manual

from tests.fixes.harness import as_meant, run, workspace_with

ANALYSED = [name for name, rule in RULES.items() if rule.message]
WEIGHT = "import torch\nw = torch.ones(4, requires_grad=True)\n"
FUNCTION = """
class Same(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)
"""
# The errors that a rule's own example does not raise.
OTHER_ERRORS = {
    ("leaf-write", "view"): "w[0] = 1",
    ("forbidden-view", "no-grad"): "h = w * 2\nwith torch.no_grad():\n    v = h[:2]\nv += 1",
    ("forbidden-view", "custom-function"): FUNCTION + "y = Same.apply(w * 2)\ny += 1",
    (
        "forbidden-view",
        "backward-hook",
    ): "f = torch.nn.Linear(4, 4)\nf.register_full_backward_hook(print)\nf(w).relu_()",
    ("overlap", "operands"): "x = torch.ones(3, 3)\nx += x.T",
    ("inference-tensor", "written"): "with torch.inference_mode():\n    x = torch.ones(4)\nx += 1",
    ("unused-input", "untracked"): "x = torch.ones(4)\ntorch.autograd.grad((w * x).sum(), x)",
}
ERRORS = [(name, detail) for name, rule in RULES.items() for detail in rule.errors]


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == manual(), "run: python -m gradguard.rules.manual > docs/rules.md"


@pytest.mark.parametrize(("name", "detail"), ERRORS)
def test_pytorch_raises_the_quoted_error(name, detail):
    text = WEIGHT + OTHER_ERRORS[name, detail] if (name, detail) in OTHER_ERRORS else RULES[name].faulty
    with pytest.raises((RuntimeError, ValueError), match=re.escape(RULES[name].errors[detail])):
        run(text)


@pytest.mark.parametrize("name", RULES)
def test_the_repaired_example_runs(name):
    rule = RULES[name]
    assert run(rule.repaired).keys() > {"__name__", "__builtins__"}


def test_a_silent_write_gives_a_wrong_gradient():
    faulty = RULES["silent-write"].faulty
    assert not torch.allclose(run(faulty)["weight"].grad, as_meant(faulty)["weight"].grad)


def test_a_leaking_total_holds_a_graph():
    rule = RULES["graph-leak"]
    assert run(rule.faulty)["total"].grad_fn is not None
    assert run(rule.repaired)["total"].grad_fn is None


def test_an_argument_write_depends_on_the_layer_before():
    rule, weight = RULES["argument-write"], torch.ones(2, requires_grad=True)
    run(rule.faulty)["Shift"]()(weight * 2).sum().backward()
    run(rule.repaired)["Shift"]()(weight.relu()).sum().backward()
    with pytest.raises(RuntimeError, match="inplace operation"):
        run(rule.faulty)["Shift"]()(weight.relu()).sum().backward()


@pytest.mark.parametrize("name", ANALYSED)
def test_the_analysis_agrees(name, tmp_path):
    workspace = workspace_with(tmp_path, {"faulty.py": RULES[name].faulty, "repaired.py": RULES[name].repaired})
    assert [finding.rule for finding in workspace.check(tmp_path / "faulty.py").findings] == [name]
    assert workspace.check(tmp_path / "repaired.py").findings == ()
