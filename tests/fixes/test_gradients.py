"""The fixes that let a gradient arrive. PyTorch confirms that every weight then learns."""

import pytest

from tests.fixes.harness import assert_same_training, assert_trains, fixed, offered, run, versions

LOOP = """\
first, second = nn.Linear(4, 4), nn.Linear(4, 1)
opt = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
total, history = 0, []
for x in torch.randn(20, 2, 4):
{}"""
STEP = "    loss.backward()\n    opt.step()\n    opt.zero_grad()\n"
FORWARD = "    loss = second(first(x)).square().mean()\n"
MODEL = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 1)
{}
    def forward(self, x):
        return self.head({})
net = Net()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(20, 2, 4):
    loss = net(x).square().mean()
"""


def changed(before, after, indent=4):
    return f"-{' ' * indent}{before}\n+{' ' * indent}{after}\n"


CASES = {
    "data": LOOP.format(changed("loss = second(first(x).data).square().mean()", FORWARD.strip())) + STEP,
    "a term that is a number": LOOP.format(
        FORWARD + changed("loss = loss + first.weight.norm().item()", "loss = loss + first.weight.norm()")
    )
    + STEP,
    "a list of losses": LOOP.format(
        "    parts = [second(first(row)).square().sum() for row in x]\n"
        + changed("loss = torch.tensor(parts, requires_grad=True).mean()", "loss = torch.stack(parts).mean()")
    )
    + STEP,
    "a penalty on a gradient": LOOP.format(
        "    out = second(first(x.requires_grad_()).tanh()).sum()\n"
        + changed("slope = torch.autograd.grad(out, x)[0]", "slope = torch.autograd.grad(out, x, create_graph=True)[0]")
        + "    loss = slope.square().sum()\n"
    )
    + STEP
    + "del x\n",
    "a sample": LOOP.format(
        "    spread = torch.distributions.Normal(first(x), 1.0)\n"
        + changed("loss = second(spread.sample()).square().mean()", "loss = second(spread.rsample()).square().mean()")
    )
    + STEP,
    "cleared too soon": LOOP.format(
        FORWARD + "    loss.backward()\n-    opt.zero_grad()\n    opt.step()\n+    opt.zero_grad()\n"
    ),
    "never cleared": LOOP.format(FORWARD + "    loss.backward()\n    opt.step()\n+    opt.zero_grad()\n"),
    "a plain list": MODEL.format(
        changed(
            "self.layers = [nn.Linear(4, 4) for _ in range(2)]",
            "self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(2)])",
            8,
        ),
        "self.layers[0](self.layers[1](x))",
    )
    + STEP,
    "a parameter that is reshaped": MODEL.format(
        changed(
            "self.gain = nn.Parameter(torch.ones(4)).unsqueeze(0)",
            "self.gain = nn.Parameter(torch.ones(4).unsqueeze(0))",
            8,
        ),
        "x * self.gain",
    )
    + STEP,
    "a scaled leaf": changed(
        "w = torch.ones(4, requires_grad=True) * 0.5",
        "w = (torch.ones(4, requires_grad=True) * 0.5).detach().requires_grad_()",
        0,
    )
    + "opt = torch.optim.SGD([w], lr=0.1)\nfor x in torch.randn(20, 4):\n    loss = w @ x\n"
    + STEP,
    "a flag after the forward": LOOP.format(
        "+    x.requires_grad_()\n    out = second(first(x).tanh()).sum()\n-    x.requires_grad_()\n"
        "    loss = torch.autograd.grad(out, x, create_graph=True)[0].square().sum()\n"
    )
    + STEP
    + "del x\n",
}


@pytest.mark.parametrize("name", CASES)
def test_the_first_fix(tmp_path, name):
    faulty, repaired = versions(CASES[name])
    assert fixed(tmp_path, faulty, unsafe=False) == faulty
    assert fixed(tmp_path, faulty, unsafe=True) == repaired
    assert_trains(repaired)


@pytest.mark.parametrize("store", ["total += {}", "total = total + {}", "history.append({})"])
def test_a_kept_loss_is_detached_and_training_stays_the_same(tmp_path, store):
    step = "    opt.zero_grad()\n    loss.backward()\n    opt.step()\n"
    faulty, repaired = versions(
        LOOP.format(FORWARD + step + changed(store.format("loss"), store.format("loss.detach()")))
    )
    assert [text for _, text in offered(tmp_path, faulty)] == [repaired]
    assert_same_training(run(repaired), run(faulty))
