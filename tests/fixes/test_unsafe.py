"""Fixes that change training: applied only on request, and PyTorch then trains every network."""

import pytest

from tests.fixes.harness import assert_trains, fixed, offered, run, versions

ONE = """\
net = nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
data = torch.randn(4, 2, 4)
"""
TWO = """\
maker = nn.Linear(4, 4)
judge = nn.Linear(4, 1)
maker_opt = torch.optim.SGD(maker.parameters(), lr=0.1)
judge_opt = torch.optim.SGD(judge.parameters(), lr=0.1)
data = torch.randn(3, 2, 4)
"""
STATEFUL = """\
class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.state = torch.zeros(2, 4)

    def forward(self, x):
        self.state = self.mix(x + self.state).tanh()
        return self.state
{methods}
net = Cell()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(3, 2, 4):
    opt.zero_grad()
    net(x).sum().backward()
    opt.step()
"""

# A line that starts with "-" is in the faulty program only, and one with "+" in the repaired one only.
CASES = {
    "carried state": ONE
    + """\
state = torch.zeros(2, 4)
for x in data:
    state = net(x + state).tanh()
    opt.zero_grad()
    state.sum().backward(retain_graph=True)
    opt.step()
+    state = state.detach()
""",
    "LSTM state": """\
net = nn.LSTM(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
state = None
for x in torch.randn(3, 5, 2, 4):
    out, state = net(x, state)
    opt.zero_grad()
    out.sum().backward()
    opt.step()
+    state = tuple(part.detach() for part in state)
""",
    "state in two variables": """\
net = nn.LSTMCell(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
h, c = torch.zeros(2, 4), torch.zeros(2, 4)
for x in torch.randn(3, 2, 4):
    h, c = net(x, (h, c))
    opt.zero_grad()
    h.sum().backward()
    opt.step()
+    h = h.detach()
+    c = c.detach()
""",
    "state on a module": STATEFUL.format(methods="") + "+    net.state = net.state.detach()\n",
    "the module's own reset": STATEFUL.format(
        methods="\n    def reset(self):\n        self.state = torch.zeros(2, 4)\n"
    )
    + "+    net.reset()\n",
    "running total": ONE
    + """\
total = 0
for x in data:
+    total = 0
    total += net(x).pow(2).mean()
    opt.zero_grad()
    total.backward()
    opt.step()
""",
    "total of several batches": ONE
    + """\
total = 0
for i, x in enumerate(data):
    total = total + net(x).pow(2).mean()
    if i % 2 == 1:
        opt.zero_grad()
        total.backward()
        opt.step()
+        total = 0
""",
    "lists of an episode": ONE
    + """\
scores, rewards = [], []
for episode in data:
    for x in episode:
        scores.append(net(x).tanh().sum())
        rewards.append(x.sum())
    loss = (torch.stack(scores) * torch.stack(rewards)).sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
+    scores.clear()
+    rewards.clear()
""",
    "target": ONE
    + """\
-target = net(data[0]).tanh()
+target = net(data[0]).tanh().detach()
for x in data:
    opt.zero_grad()
    F.mse_loss(net(x), target).backward()
    opt.step()
""",
    "computed once from a parameter": """\
log_scale = torch.zeros(4, requires_grad=True)
opt = torch.optim.SGD([log_scale], lr=0.1)
-scale = log_scale.exp()
for x in torch.randn(3, 4):
+    scale = log_scale.exp()
    opt.zero_grad()
    (x * scale).sum().backward()
    opt.step()
""",
    "fakes in the judge's loss": TWO
    + """\
for x in data:
    fake = maker(x).tanh()
    maker_opt.zero_grad()
    judge(fake).sum().backward()
    maker_opt.step()
    judge_opt.zero_grad()
-    (judge(x) - judge(fake)).pow(2).sum().backward()
+    (judge(x) - judge(fake.detach())).pow(2).sum().backward()
    judge_opt.step()
""",
    "fakes in the judge's loss, which runs first": TWO
    + """\
for x in data:
    fake = maker(x).tanh()
    maker_opt.zero_grad()
    judge_opt.zero_grad()
-    (judge(fake) - judge(x)).sum().backward()
+    (judge(fake.detach()) - judge(x)).sum().backward()
    judge_opt.step()
    judge(fake).sum().backward()
    maker_opt.step()
""",
    "advantage in the actor's loss": TWO
    + """\
for x in data:
    advantage = x.sum() - judge(x)
    judge_loss = advantage.pow(2).sum()
-    maker_loss = (maker(x).log_softmax(1)[:, :1] * advantage).sum()
+    maker_loss = (maker(x).log_softmax(1)[:, :1] * advantage.detach()).sum()
    judge_opt.zero_grad()
    judge_loss.backward()
    judge_opt.step()
    maker_opt.zero_grad()
    maker_loss.backward()
    maker_opt.step()
""",
    # A detach would also silence this one, and the maker would no longer learn from the judge.
    "score that the maker learns from": TWO
    + """\
for x in data:
    action = maker(x)
-    score = judge(action)
    judge_opt.zero_grad()
    judge(x).pow(2).sum().backward()
    judge_opt.step()
+    score = judge(action)
    maker_loss = (action.pow(2).sum() - score).sum()
    maker_opt.zero_grad()
    maker_loss.backward()
    maker_opt.step()
""",
    "score that the judge learns from": TWO
    + """\
for x in data:
    code = maker(maker(x))
    score = judge(code)
    maker_opt.zero_grad()
    score.sum().backward(retain_graph=True)
    maker_opt.step()
+    score = judge(code.detach())
    judge_loss = (score - judge(x)).pow(2).sum()
    judge_opt.zero_grad()
    judge_loss.backward()
    judge_opt.step()
""",
    "losses from elsewhere": TWO
    + """\
def losses(x):
    return judge(x).pow(2).sum(), judge(maker(x)).sum()

def update(judge_loss, maker_loss):
-    judge_opt.zero_grad()
-    judge_loss.backward()
-    judge_opt.step()
-
    maker_opt.zero_grad()
    maker_loss.backward()
    maker_opt.step()
+
+    judge_opt.zero_grad()
+    judge_loss.backward()
+    judge_opt.step()

for x in data:
    update(*losses(x))
""",
    "lists of an agent": ONE
    + """\
class Agent:
    def __init__(self):
        self.chances, self.rewards = [], []

    def act(self, x):
        self.chances.append(net(x).log_softmax(0)[0])
        self.rewards.append(1.0)

    def learn(self):
        loss = sum(chance * reward for chance, reward in zip(self.chances, self.rewards))
        opt.zero_grad()
        loss.backward()
        opt.step()

agent = Agent()
for episode in data:
    for x in episode:
        agent.act(x)
    agent.learn()
+    agent.chances.clear()
+    agent.rewards.clear()
""",
    "state that starts from a parameter": """\
class Evolving(nn.Module):
    def __init__(self):
        super().__init__()
        self.seed = nn.Parameter(torch.randn(4))
        self.mix = nn.Linear(4, 4)
        self.state = None

    def forward(self, x):
        self.state = self.mix(self.seed if self.state is None else self.state).tanh()
        return x * self.state

net = Evolving()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(3, 4):
    opt.zero_grad()
    net(x).sum().backward()
    opt.step()
+    net.state = None
""",
    "parameter written in a forward": """\
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(4))

    def forward(self, x):
        gain = self.gain
-        gain *= 0.5
+        gain = gain * 0.5
        return x * gain

net = Scaled()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
net(torch.randn(4)).sum().backward()
opt.step()
""",
    "forward before another's step": TWO
    + """\
for x in data:
-    # the maker wants high scores
-    maker_loss = -judge(maker(x)).sum()
    judge_opt.zero_grad()
    judge(x).sum().backward()
    judge_opt.step()
+    # the maker wants high scores
+    maker_loss = -judge(maker(x)).sum()
    maker_opt.zero_grad()
    maker_loss.backward()
    maker_opt.step()
""",
    "long shared forward": TWO
    + """\
for x in data:
    scores = judge(maker(x).tanh())
    chances = scores.sigmoid()
    judge_loss = chances.log().sum()
    maker_loss = (1 - chances).log().sum()
    judge_opt.zero_grad()
    judge_loss.backward(retain_graph=True)
-    judge_opt.step()
    maker_opt.zero_grad()
-    maker_loss.backward()
+    maker_loss.backward(inputs=list(maker.parameters()))
+    judge_opt.step()
    maker_opt.step()
""",
    "target network refreshed too early": ONE
    + """\
slow = nn.Linear(4, 4)
for x in data:
    out = net(x)
    loss = F.mse_loss(out, slow(out))
    print(loss)
-    slow.load_state_dict(net.state_dict())
    opt.zero_grad()
    loss.backward()
+    slow.load_state_dict(net.state_dict())
    opt.step()
""",
    "two losses, one graph": ONE
    + """\
out = net(data[0]).tanh()
-out.sum().backward()
+out.sum().backward(retain_graph=True)
out.pow(2).sum().backward()
opt.step()
""",
    "one loss twice": ONE
    + """\
loss = net(data[0]).tanh().sum()
loss.backward()
-loss.backward()
opt.step()
""",
}


@pytest.mark.parametrize("name", CASES)
def test_the_best_fix_is_applied_only_on_request(name, tmp_path):
    faulty, repaired = versions(CASES[name])
    with pytest.raises(RuntimeError, match=r"in-?place operation|a second time"):
        run(faulty)
    assert fixed(tmp_path, faulty, unsafe=False) == faulty
    assert fixed(tmp_path, faulty, unsafe=True) == repaired
    assert fixed(tmp_path, repaired, unsafe=True) == repaired


@pytest.mark.parametrize("name", CASES)
def test_every_offered_fix_runs_and_trains(name, tmp_path):
    faulty, _ = versions(CASES[name])
    fixes = offered(tmp_path, faulty)
    assert fixes
    for fix, text in fixes:
        assert not fix.safe
        assert ".data" not in text
        assert text.count("#") == faulty.count("#")
        assert_trains(text)
