"""A safe fix changes nothing for any reader, caller or launch. PyTorch judges each one."""

import pytest

from tests.fixes.harness import fixed, program, workspace_with
from tests.harm.judge import judge
from tests.harm.projects import Project

GATE = "w = torch.randn(4, requires_grad=True)\ngate = w.sigmoid()\n"
END = "gate.sum().backward()\n"
SQUARED = "w = torch.randn(4, requires_grad=True)\ngate = w + 1\nsquare = gate * gate\ngate.detach().mul_(2)\n"
HELPER = "def shift(x):\n    x += 1\n    return x\n"
TRAINS = "from parts import shift\nw = torch.randn(4, requires_grad=True)\nshift(w.tanh()).sum().backward()\n"
FLAG = """\
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--show", action="store_true")
shows = parser.parse_args().show
"""
SCRIPTS = {
    "a penalty that starts as a leaf": """\
net = nn.Linear(4, 1)
scratch1 = torch.tensor(0.0, requires_grad=True)
for p in net.parameters():
    scratch1 += p.pow(2).sum()
(net(torch.ones(4)).sum() + 10 * scratch1).backward()
""",
    "a formatted alias": GATE + 'other = gate\ngate += 1\nprint(f"{other.sum():.3f}")\n' + END,
    "a saved alias": GATE + 'kept = {"gate": gate}\ngate += 1\ntorch.save(kept, "gate.pt")\n' + END,
    "a retained gradient": GATE + "gate.retain_grad()\ngate *= 2\n" + END + "print(gate.grad)\n",
    "an input of a derivative": GATE + "at = gate\ngate *= 2\nprint(torch.autograd.grad(gate.sin().sum(), [at, w]))\n",
    "a derivative at a tensor that is written off the record": SQUARED
    + "print(torch.autograd.grad((square + gate).sum(), [gate]))\n",
    "the retained gradient of such a tensor": SQUARED
    + "gate.retain_grad()\n(square + gate).sum().backward()\nprint(gate.grad)\n",
    "a wider operand": GATE + "gate += torch.ones(4, dtype=torch.float64)\nprint(gate)\n" + END,
    "an operand from unknown code": "from outside import unfollowed\n"
    + GATE
    + "gate += unfollowed(torch.ones(4).double())\nprint(gate)\n"
    + END,
    "another name's shape": GATE + "other = gate\ngate.unsqueeze_(0)\nprint(other.shape)\n" + END,
    "rows": "w = torch.randn(2, 4, requires_grad=True)\ngate = w * 2\nfor row in gate:\n    row += w[0]\n" + END,
}
PROJECTS = {name: Project({"main.py": program(text)}, (("main.py",),)) for name, text in SCRIPTS.items()} | {
    "a reader under a flag": Project(
        {"main.py": program(FLAG + GATE + "other = gate\ngate += 1\nif shows:\n    print(other)\n" + END)},
        (("main.py",), ("main.py", "--show")),
    ),
    "a script that relies on the write": Project(
        {
            "parts.py": program(HELPER),
            "main.py": program(TRAINS),
            "evaluate.py": program("from parts import shift\nx = torch.ones(4)\nshift(x)\nprint(x)\n"),
        },
        (("main.py",), ("evaluate.py",)),
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_it_is_repaired(name):
    verdict = judge(PROJECTS[name])
    assert (verdict.outcome, verdict.reason) == ("repaired", "")


def test_a_note_gets_no_automatic_fix(tmp_path):
    text = program("class Shift(nn.Module):\n    def forward(self, x):\n        x += 1\n        return x\n")
    [note] = workspace_with(tmp_path, {"main.py": text}).check(tmp_path / "main.py").findings
    assert note.rule == "argument-write"
    assert fixed(tmp_path, text, unsafe=True) == text
