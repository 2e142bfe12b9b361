"""Of the rewrites that would end the error, the first is the one that keeps what the author meant."""

import pytest

from tests.fixes.harness import assert_trains, fixed, offered, program, run, versions

ONE = """\
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
data = torch.randn(3, 2, 4)
"""
STEP = """\
    opt.zero_grad()
    loss.backward()
    opt.step()
"""
LAYER = """\
class Layer(nn.Module):
    def __init__(self):
        super().__init__()
{}
net = nn.Sequential(Layer(), Layer())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(3, 2, 4):
    loss = net(x).pow(2).mean()
"""
CASES = {
    "a state is detached once for each backward, not inside the recurrence": f"""{ONE}\
state = torch.zeros(4)
for chunk in data:
    for x in chunk:
        state = net(x + state)
    loss = state.sum()
{STEP}\
+    state = state.detach()
""",
    "a state that is renewed after the backward": f"""{ONE}\
window = torch.zeros(2, 4)
for y in data:
    guess = net(window)
    loss = F.mse_loss(guess, y)
{STEP}\
    window = torch.cat([window[1:], guess[:1]])
+    window = window.detach()
""",
    "a penalty from a function is computed again": f"""{ONE}\
def penalty():
    return sum(p.pow(2).sum() for p in net.parameters())
-decay = penalty()
for x in data:
+    decay = penalty()
    loss = net(x).sum() + decay
{STEP}""",
    "an old result that the new one is compared with is not": f"""{ONE}\
for x in data:
-    old = net(x).log_softmax(-1)
+    old = net(x).log_softmax(-1).detach()
    for epoch in range(2):
        loss = (net(x).log_softmax(-1) - old).exp()[:, 0].sum()
        opt.zero_grad()
        loss.backward()
        opt.step()
""",
    "a parameter that is made on the spot gets a name": LAYER.format("""\
        self.mix = nn.Linear(4, 4)
-        self.scale = nn.Parameter(torch.zeros(4)).exp()
+        self.raw_scale = nn.Parameter(torch.zeros(4))
+
+    @property
+    def scale(self):
+        return self.raw_scale.exp()

    def forward(self, x):
        return self.mix(x) * self.scale
""")
    + STEP,
    "a cached property": "import functools\n"
    + LAYER.format("""\
        self.log_scale = nn.Parameter(torch.zeros(4))

-    @functools.cached_property
+    @property
    def scale(self):
        return self.log_scale.exp()

    def forward(self, x):
        return x * self.scale
""")
    + STEP,
    "each layer's own reset": LAYER.format("""\
        self.mix, self.level = nn.Linear(4, 4), 0

    def forward(self, x):
        self.level = 0.5 * self.level + self.mix(x)
        return self.level.tanh()

    def reset(self):
        self.level = 0
""")
    + f"""{STEP}\
+    for module in net.modules():
+        if isinstance(module, Layer):
+            module.reset()
""",
    "a total that starts beside another variable": f"""{ONE}\
loss, seen = 0, 0
for x in data:
+    loss = 0
    for row in x:
        loss += net(row).pow(2).sum()
{STEP}""",
    "an episode's list, although a distribution is sampled": f"""{ONE}\
chosen = []
for episode in data:
    for x in episode:
        choice = torch.distributions.Categorical(logits=net(x))
        chosen.append(choice.log_prob(choice.sample()))
    loss = torch.stack(chosen).sum()
{STEP}\
+    chosen.clear()
""",
    "a closure": """\
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
opt = torch.optim.LBFGS(net.parameters(), lr=0.1)
x = torch.randn(2, 4)
-features = net(x)
def closure():
+    features = net(x)
    opt.zero_grad()
    loss = features.pow(2).sum()
    loss.backward()
    return loss
opt.step(closure)
""",
    "a step for each sample of one forward pass": f"""{ONE}\
for x in data:
    losses = net(x).pow(2).sum(1)
+    opt.zero_grad()
    for loss in losses:
-        opt.zero_grad()
-        loss.backward()
-        opt.step()
+        loss.backward(retain_graph=True)
+    opt.step()
""",
    "a step before a derivative": f"""{ONE}\
inputs = [data[0].requires_grad_()]
out = net(inputs[0]).sum()
out.backward(retain_graph=True)
-opt.step()
saliency = torch.autograd.grad(out, inputs)
+opt.step()
""",
    "a reentrant checkpoint": f"""{ONE}\
from torch.utils.checkpoint import checkpoint
shift = net(data[0])
x = data[1].requires_grad_()
for _ in range(2):
-    x = checkpoint(lambda h: (h + shift).sin(), x, use_reentrant=True)
+    x = checkpoint(lambda h: (h + shift).sin(), x, use_reentrant=False)
x.sum().backward()
opt.step()
""",
    "a shared weight while gradients are gathered": f"""{ONE}\
from torch.nn.utils import parametrize
parametrize.register_parametrization(net[0], "weight", nn.Tanh())
with parametrize.cached():
    for x in data:
-        net(x).sum().backward()
+        net(x).sum().backward(retain_graph=True)
opt.step()
""",
    "a running average takes in values, not graphs": f"""{ONE}\
mean = torch.zeros(4)
for x in data:
    y = net(x)
-    mean.mul_(0.9).add_(y.mean(0), alpha=0.1)
+    mean.mul_(0.9).add_(y.mean(0).detach(), alpha=0.1)
    loss = (y - mean).pow(2).mean()
{STEP}""",
    "a leaky state looks like an average, but is all that trains the network": f"""{ONE}\
state = torch.zeros(4)
for x in data:
    state = 0.9 * state + 0.1 * net(x)
    loss = state.pow(2).mean()
{STEP}\
+    state = state.detach()
""",
    "a memory bank is constant in the step that fills it": f"""{ONE}\
bank = torch.zeros(3, 2, 4)
for index, x in enumerate(data):
    y = net(x)
-    bank[index] = y
+    bank[index] = y.detach()
    loss = (y - bank.mean(0)).pow(2).mean()
{STEP}""",
    "the first loss is kept as a scale": f"""{ONE}\
first = None
for x in data:
    error = net(x).pow(2).mean()
    if first is None:
-        first = error
+        first = error.detach()
    loss = error / first
{STEP}""",
    "a rollout is constant for every pass over it": f"""{ONE}\
old = torch.zeros(3, 2, 4)
def collect():
    for index, x in enumerate(data):
-        old[index] = net(x)
+        old[index] = net(x).detach()
def update():
    for _ in range(2):
        opt.zero_grad()
        (net(data) - old).exp().mean().backward()
        opt.step()
for _ in range(2):
    collect()
    update()
""",
    "a list of states that each step makes anew is not cleared": f"""{ONE}\
def advance(x, states):
    new = []
    for state in states:
        x = net(x + state)
        new.append(x)
    return x + net(data[0]), new
states = [torch.zeros(4), torch.zeros(4)]
for x in data:
    y, states = advance(x, states)
    loss = y.pow(2).mean()
{STEP}\
+    states = [part.detach() for part in states]
""",
    "lists in a dictionary are cleared together": f"""{ONE}\
episode = {{"values": [], "rewards": []}}
for x in data:
    episode["values"].append(net(x).sum())
    episode["rewards"].append(1.0)
    loss = F.mse_loss(torch.stack(episode["values"]), torch.tensor(episode["rewards"]))
{STEP}\
+    episode["values"].clear()
+    episode["rewards"].clear()
""",
    "a list that a hook fills is cleared": f"""{ONE}\
class Recorder:
    def __init__(self):
        self.outputs = []
    def keep(self, module, inputs, output):
        self.outputs.append(output)
    def penalty(self):
        return sum(each.abs().mean() for each in self.outputs)
recorder = Recorder()
net[1].register_forward_hook(recorder.keep)
for x in data:
    loss = net(x).pow(2).mean() + recorder.penalty()
{STEP}\
+    recorder.outputs.clear()
""",
    "a reset gives the first observation again": f"""{ONE}\
class World:
    def reset(self):
        self.position = torch.ones(4)
        return self.position * 2
    def move(self, force):
        before, self.position = self.position, self.position + force
        return before
world = World()
seen = world.reset()
for _ in range(3):
    for _ in range(2):
        seen = world.move(net(seen))
    loss = world.position.pow(2).mean()
{STEP}\
+    seen = world.reset()
""",
    "a property takes the constructor's variables with it": LAYER.format("""\
        self.weight = nn.Parameter(torch.randn(4, 4))
        mask = torch.ones(4, 4).tril()
-        positive = self.weight.exp()
-        self.masked = positive * mask
+        self.mask = mask
+
+    @property
+    def masked(self):
+        positive = self.weight.exp()
+        return positive * self.mask

    def forward(self, x):
        return torch.tanh(x @ self.masked / 9)
""")
    + STEP,
    "the method that derives a value is called for each use": LAYER.format("""\
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.derive()

    def derive(self):
        self.bounded = self.weight.tanh()

    def forward(self, x):
+        self.derive()
        return x @ self.bounded
""")
    + STEP,
    "a backward in two stages meets at a leaf": f"""{ONE}\
def train():
    hidden = net[0](data).tanh()
-    sent = hidden.clone()
+    sent = hidden.clone().detach().requires_grad_()
    sent.retain_grad()
    net[2](sent).pow(2).mean().backward()
    hidden.backward(sent.grad)
    opt.step()
train()
""",
    "optimizers in a list wait for every backward": f"""{ONE}\
both = [torch.optim.SGD(net[index].parameters(), lr=0.1) for index in (2, 0)]
y = net(data)
+for each, loss in zip(both, [y.sum(), y.mean()]):
+    each.zero_grad()
for each, loss in zip(both, [y.sum(), y.mean()]):
-    each.zero_grad()
-    loss.backward(retain_graph=True)
+    loss.backward(retain_graph=True, inputs=[p for group in each.param_groups for p in group["params"] \
if p.requires_grad])
+for each, loss in zip(both, [y.sum(), y.mean()]):
    each.step()
""",
    "an optimizer is told from a scheduler by what it is": f"""{ONE}\
first, second = torch.optim.SGD(net[0].parameters(), lr=0.1), torch.optim.SGD(net[2].parameters(), lr=0.1)
decay = torch.optim.lr_scheduler.StepLR(second, 1)
raw = net(data)
y = raw.tanh()
y.sum().backward(retain_graph=True)
-second.step()
-y.pow(2).sum().backward()
+y.pow(2).sum().backward(inputs=[p for group in first.param_groups for p in group["params"] if p.requires_grad])
+second.step()
first.step()
decay.step()
""",
    "an average that runs many times for one backward is a state": f"""{ONE}\
class Trace:
    level = 0.0
    def follow(self, y):
        self.level = 0.8 * self.level + 0.2 * y
        return y + self.level
trace = Trace()
for xs in data:
    loss = torch.stack([trace.follow(net(x)) for x in xs]).pow(2).mean()
{STEP}\
+    trace.level = trace.level.detach()
""",
    "a frozen record is built again": f"""from dataclasses import dataclass\n{ONE}\
@dataclass(frozen=True)
class State:
    hidden: torch.Tensor
def advance(state, x):
    return State(net(state.hidden + x))
state = State(torch.zeros(4))
for x in data:
    state = advance(state, x)
    loss = state.hidden.sum()
{STEP}\
+    state = type(state)(**{{key: part.detach() for key, part in vars(state).items()}})
""",
    "results that are joined start empty again": f"""{ONE}\
rows = torch.empty(0)
for xs in data:
+    rows = torch.empty(0)
    for x in xs:
        rows = torch.cat([rows, net(x)])
    loss = rows.pow(2).mean()
{STEP}""",
    "a default list is made for each call": f"""{ONE}\
-def features(x, found=[]):
+def features(x, found=None):
+    if found is None:
+        found = []
    found.append(net(x))
    return found
for x in data:
    loss = sum(features(x)).pow(2).mean()
{STEP}""",
    "a decoder's steps all reach the encoder": f"""{ONE}\
hidden = net[0](data[0])
for y in data:
    hidden = net[2](hidden).tanh()
-    F.mse_loss(hidden, y).backward()
+    F.mse_loss(hidden, y).backward(retain_graph=True)
opt.step()
""",
    "a closure that is a method computes its own forward pass": f"""{ONE}\
class Fit:
    def closure(self):
+        self.guess = net(data)
        opt.zero_grad()
        loss = self.guess.pow(2).mean()
        loss.backward()
        return loss
    def run(self):
-        self.guess = net(data)
        torch.optim.LBFGS(net.parameters(), lr=0.1, max_iter=3).step(self.closure)
Fit().run()
""",
    "features that only the next loss uses are computed after the step": f"""{ONE}\
features = net(data[0])
for x in data:
    loss = features.pow(2).mean() + net(x).mean()
    features = net(x + 1)
{STEP}\
+    features = net(x + 1)
""",
    "a loss function that steps its own critic": f"""{ONE}\
critic = nn.Linear(4, 1)
own = torch.optim.SGD(critic.parameters(), lr=0.1)
def adversarial(fake):
    score = critic(fake).mean()
    own.zero_grad()
    score.backward(retain_graph=True)
    own.step()
+    score = critic(fake).mean()
    return -score
for x in data:
    loss = adversarial(net(x))
{STEP}""",
}


@pytest.mark.parametrize("name", CASES)
def test_the_first_fix(name, tmp_path):
    faulty, repaired = versions(CASES[name])
    with pytest.raises(RuntimeError, match=r"in-?place operation|a second time"):
        run(faulty)
    assert fixed(tmp_path, faulty, unsafe=True) == repaired
    assert_trains(repaired)


def test_a_store_that_is_drawn_from_is_not_cleared(tmp_path):
    faulty = program(f"""import random\n{ONE}\
memory = []
for x in data:
    memory.append(net(x))
    loss = F.mse_loss(net(x), random.choice(memory))
{STEP}""")
    texts = [text for _, text in offered(tmp_path, faulty)]
    assert texts
    assert not any(".clear()" in text or "    memory = []" in text for text in texts)


def test_a_simulation_may_start_afresh_and_each_title_says_what_it_does(tmp_path):
    faulty = program(f"""{ONE}\
position = torch.ones(4)
for epoch in range(3):
    for _ in range(2):
        position = position + net(position)
    loss = position.sum()
{STEP}""")
    fixes = {fix.title: text for fix, text in offered(tmp_path, faulty)}
    assert list(fixes)[:2] == [
        "Detach `position` after each backward, so that gradients stop there (changes training)",
        "Start `position` afresh in each iteration (changes training)",
    ]
    for text in fixes.values():
        assert_trains(text)


def test_the_state_of_an_unknown_network_is_detached_whatever_its_structure(tmp_path):
    faulty = program(f"""\
from elsewhere import build
model = build()
opt = torch.optim.SGD(model.parameters(), lr=0.1)
state = None
for x in torch.randn(3, 5, 2, 4):
    out, state = model(x, state)
    loss = out.sum()
{STEP}""")
    repaired = fixed(tmp_path, faulty, unsafe=True)
    for network in ("LSTM", "GRU"):
        assert_trains(repaired.replace("from elsewhere import build", f"build = lambda: nn.{network}(4, 4)"))
