"""Safe fixes: PyTorch computes the losses and gradients that the author meant."""

import pytest
import torch
from gradguard.rules import RULES

from tests.fixes.harness import as_meant, assert_same_training, fixed, offered, program, run

START = "w = torch.randn(4, 4, requires_grad=True)\nx = torch.randn(4, 4)\n"
END = "loss = (y * x).sum()\nloss.backward()\n"

# A faulty passage and its repair, between START and END.
SAVED = {
    "operator": ("y = w.sigmoid()\ny *= x + 1  # scale\n", "y = w.sigmoid()\ny = y * (x + 1)  # scale\n"),
    "several writes": ("y = w.exp()\ny += y.sin()\ny += y.cos()\n", "y = w.exp()\ny = y + y.sin()\ny = y + y.cos()\n"),
    "list item": ("ys = [w.tanh()]\nys[0] += 1\ny = ys[0]\n", "ys = [w.tanh()]\nys[0] = ys[0] + 1\ny = ys[0]\n"),
    "mixed dtypes": (
        "y = w.tanh()\ny += x.double()\n",
        "y = w.tanh()\ny = (y + x.double()).to(y.dtype)\n",
    ),
    "method": ("y = w.tanh()\ny.masked_fill_(x > 0, 1)\n", "y = w.tanh()\ny = y.masked_fill(x > 0, 1)\n"),
    "method in an expression": ("y = w.tanh().relu_()\n", "y = w.tanh().relu()\n"),
    "chain": ("y = w.tanh()\ny.mul_(2).add_(1)\n", "y = w.tanh()\ny = y.mul(2).add_(1)\n"),
    "operands in a list": (
        'bank = x.cos()\ny = torch.einsum("ij,jk->ik", [w, bank])\nwith torch.no_grad():\n    bank[0] = 1\n',
        'bank = x.cos()\ny = torch.einsum("ij,jk->ik", [w, bank.clone()])\nwith torch.no_grad():\n    bank[0] = 1\n',
    ),
    "method with no twin": ("y = w.tanh()\ny.fill_diagonal_(0)\n", "y = w.tanh()\ny = y.clone().fill_diagonal_(0)\n"),
    "function": ("y = w.tanh()\ntorch.relu_(y)\n", "y = w.tanh()\ny = torch.relu(y)\n"),
    "flag": ("y = F.relu(w.tanh(), inplace=True)\n", "y = F.relu(w.tanh(), inplace=False)\n"),
    "flag with an unused result": (
        "y = w.tanh()\nF.relu(y, inplace=True)\n",
        "y = w.tanh()\ny = F.relu(y, inplace=False)\n",
    ),
    "flag in a container": (
        "y = nn.Sequential(nn.Tanh(), nn.ReLU(True))(w)\n",
        "y = nn.Sequential(nn.Tanh(), nn.ReLU(False))(w)\n",
    ),
    "flag that serves others too": (
        "FAST = True\ny = nn.Sequential(nn.Tanh(), nn.ReLU(inplace=FAST))(w)\n",
        "FAST = True\ny = nn.Sequential(nn.Tanh(), nn.ReLU(inplace=False))(w)\n",
    ),
    "mask": ("y = w.tanh()\ny[y < 0] = 0\n", "y = w.tanh()\ny = y.masked_fill(y < 0, 0)\n"),
    "mask of rows": ("y = w.tanh()\ny[x[0] < 0] = 0\n", "y = w.tanh()\ny = y.clone()\ny[x[0] < 0] = 0\n"),
    "one copy for a loop": (
        "y = w.tanh()\nfor i in range(3):\n    row = y[i]\n    row[0] = 0\n",
        "y = w.tanh()\ny = y.clone()\nfor i in range(3):\n    row = y[i]\n    row[0] = 0\n",
    ),
    "recurrence": (
        "y = w + 0\nfor i in range(1, 4):\n    y[i] = y[i - 1].sin()\n",
        "y = w + 0\nfor i in range(1, 4):\n    y[i] = y[i - 1].clone().sin()\n",
    ),
    "two saves": (
        "y = w + 0\ny[0] = y[1] * y[2]\n",
        "y = w + 0\ny[0] = y[1].clone() * y[2].clone()\n",
    ),
    "write that the caller reads": (
        "def bump(t):\n    t += 1\n\ny = w.tanh()\nbump(y)\n",
        "def bump(t):\n    t += 1\n\ny = w.tanh().clone()\nbump(y)\n",
    ),
    "write that an alias reads": (
        "y = w.tanh()\nkept = [y]\ny += 1\ny = y * kept[0]\n",
        "y = w.tanh().clone()\nkept = [y]\ny += 1\ny = y * kept[0]\n",
    ),
    "variable of an outer scope": (
        "y = w.tanh()\ndef double():\n    y.mul_(2)\n    return y\ndouble()\n",
        "y = w.tanh().clone()\ndef double():\n    y.mul_(2)\n    return y\ndouble()\n",
    ),
    "write with gradients off": (
        "y = w.tanh()\nwith torch.no_grad():\n    y.mul_(3)\ny = y + w\n",
        "y = w.tanh().clone()\nwith torch.no_grad():\n    y.mul_(3)\ny = y + w\n",
    ),
    "operand from NumPy": (
        "import numpy\ny = w.tanh()\ny += torch.tensor(numpy.ones(4))\n",
        "import numpy\ny = w.tanh()\ny = (y + torch.tensor(numpy.ones(4))).to(y.dtype)\n",
    ),
    "silent write": ("y = w.tanh()\ny.data *= 0.5\n", "y = w.tanh()\ny = y.clone()\ny.data *= 0.5\n"),
}
# PyTorch refuses these at once, so there is no run to compare with.
REFUSED = {
    "parameter": (
        "w = nn.Parameter(w)\nw[0] = 0\nw[1] = 1\ny = w\n",
        "w = nn.Parameter(w)\nwith torch.no_grad():\n    w[0] = 0\n    w[1] = 1\ny = w\n",
    ),
    "leaves that are being trained": (
        "w.sum().backward()\nfor p in [w]:\n    p.mul_(2)  # grow\ny = w\n",
        "w.sum().backward()\nwith torch.no_grad():\n    for p in [w]:\n        p.mul_(2)  # grow\ny = w\n",
    ),
    "leaf that takes a gradient in": (
        "y = x.clone().requires_grad_()\ny[0] = w[0] * 2\n",
        "y = x.clone().requires_grad_()\ny = y.clone()\ny[0] = w[0] * 2\n",
    ),
    "chunk": (
        "a, b = (w + 1).chunk(2)\na *= 2\ny = torch.cat([a, b])\n",
        "a, b = (w + 1).chunk(2)\na = a * 2\ny = torch.cat([a, b])\n",
    ),
    "expanded": ("y = (w[0] + 1).expand(4, 4)\ny += x\n", "y = (w[0] + 1).expand(4, 4).clone()\ny += x\n"),
    "out": ("y = torch.empty(4, 4)\ntorch.mul(w, 2, out=y)\n", "y = torch.empty(4, 4)\ny = torch.mul(w, 2)\n"),
    "inference": (
        "with torch.inference_mode():\n    table = x.cos()\ny = w * table\n",
        "with torch.no_grad():\n    table = x.cos()\ny = w * table\n",
    ),
}


@pytest.mark.parametrize("name", [*SAVED, *REFUSED])
def test_the_best_fix_and_its_fixed_point(name, tmp_path):
    faulty, repaired = (program(START + passage + END) for passage in (SAVED | REFUSED)[name])
    assert fixed(tmp_path, faulty, unsafe=False) == repaired
    assert fixed(tmp_path, repaired, unsafe=True) == repaired
    if name in REFUSED:
        with pytest.raises(RuntimeError):
            run(faulty)
        assert run(repaired)["w"].grad.abs().sum() > 0
    else:
        assert_same_training(run(repaired), as_meant(faulty))


@pytest.mark.parametrize("name", [name for name in SAVED if name != "several writes"])
def test_every_offered_fix_trains_as_meant(name, tmp_path):
    faulty = program(START + SAVED[name][0] + END)
    fixes = offered(tmp_path, faulty)
    assert fixes
    for fix, text in fixes:
        assert fix.safe
        assert text.count("#") == faulty.count("#")
        assert_same_training(run(text), as_meant(faulty))


ADAPTED = """\
fast = [w.clone()]
for _ in range(2):
    gradients = torch.autograd.grad((x @ fast[0] @ fast[0]).sin().sum(), fast, create_graph=True)
    for each, gradient in zip(fast, gradients):
        each -= 0.1 * gradient
y = fast[0]
"""
NORMALISED = """\
def layer(given):
    with torch.no_grad():
        w.div_(2)
    return given @ w
y = layer(layer(x + w))
"""


@pytest.mark.parametrize("passage", [ADAPTED, NORMALISED])
def test_weights_that_a_forward_pass_changes_are_copied_where_they_are_saved(passage, tmp_path):
    faulty = program(START + passage + END)
    with pytest.raises(RuntimeError, match="inplace operation"):
        run(faulty)
    assert_same_training(run(fixed(tmp_path, faulty, unsafe=False)), as_meant(faulty))


def test_a_buffer_is_copied_where_it_is_saved(tmp_path):
    faulty = program("""
        class Queue(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(4, 4)
                self.register_buffer("keys", torch.randn(4, 4))

            def forward(self, x):
                scores = self.head(x) @ self.keys
                self.keys[0] = x[0]
                return scores

        net = Queue()
        for batch in torch.randn(2, 4, 4):
            loss = net(batch).sum()
            loss.backward()
        """)
    repaired = fixed(tmp_path, faulty, unsafe=False)
    assert repaired == faulty.replace("@ self.keys", "@ self.keys.clone()")
    assert_same_training(run(repaired), as_meant(faulty))


def test_a_parameter_is_never_rebound(tmp_path):
    faulty = program("""
        net = nn.Linear(4, 1)
        loss = net(torch.randn(2, 4)).sum()
        loss.backward()
        net.weight -= 0.1 * net.weight.grad
        """)
    [(fix, text)] = offered(tmp_path, faulty)
    assert fix.safe
    assert "with torch.no_grad():\n    net.weight -= 0.1" in text
    assert isinstance(run(text)["net"].weight, torch.nn.Parameter)


def test_a_leaf_whose_grad_is_read_is_never_rebound(tmp_path):
    faulty = program("""
        x = torch.randn(4, requires_grad=True)
        for _ in range(3):
            x.tanh().sum().backward()
            x += 0.1 * x.grad.sign()
        """)
    [(_, text)] = offered(tmp_path, faulty)
    assert run(text)["x"].is_leaf


def test_flatten_parameters_leaves_the_loop(tmp_path):
    rule = RULES["rnn-reflatten"]
    assert offered(tmp_path, rule.faulty)[0][1] == rule.repaired


def test_a_helper_that_writes_to_a_weight_and_to_an_activation_keeps_its_graph(tmp_path):
    faulty = program("""
        def double(tensor):
            tensor *= 2

        net = nn.Linear(4, 4)
        double(net.weight)
        hidden = net(torch.ones(4))
        double(hidden)
        hidden.sum().backward()
        """)
    assert "no_grad" not in fixed(tmp_path, faulty, unsafe=False)
