"""Each method of each distribution, against PyTorch: what it saves, what it aliases, and what a backward frees."""

import re
from itertools import product

import pytest

from tests.wrappers.harness import assert_marks, disagreements, program

HEAD = "import torch.distributions as D\n"
SAMPLED = ["d.rsample()", "d.log_prob(value)"]
CONTINUOUS = [*SAMPLED, "d.entropy()", "d.mean", "d.variance"]
DISCRETE = ["d.log_prob(value)", "d.entropy()", "d.probs", "d.logits"]
# `a`, `b` and `value` are each other's shape and sum to one; `square` is a covariance.
FAMILIES = {
    "D.Normal(a, b)": [*CONTINUOUS, "d.stddev", "d.cdf(value)", "D.kl_divergence(d, D.Normal(0, 1))"],
    "D.Normal(a, 1.0)": [*SAMPLED, "D.kl.kl_divergence(d, D.normal.Normal(value, b))"],
    "D.Laplace(a, b)": [*CONTINUOUS, "d.stddev"],
    "D.LogNormal(a, b)": [*SAMPLED, "d.entropy()", "d.mean"],
    "D.Uniform(-a, b + 1)": CONTINUOUS,
    "D.Gamma(a, b)": CONTINUOUS,
    "D.Beta(a, b)": CONTINUOUS,
    "D.Dirichlet(a)": CONTINUOUS,
    "D.Exponential(a)": CONTINUOUS,
    "D.Poisson(a, validate_args=False)": ["d.log_prob(value)", "d.mean"],
    "D.MultivariateNormal(a, square)": CONTINUOUS,
    "D.MultivariateNormal(a, scale_tril=square)": CONTINUOUS,
    "D.Independent(D.Normal(a, b), 1)": [*CONTINUOUS, "D.kl_divergence(d, D.Independent(D.Normal(value, 1), 1))"],
    "D.Categorical(a)": ["d.log_prob(index)", *DISCRETE[1:], "D.kl_divergence(d, D.Categorical(b))"],
    "D.Categorical(logits=a)": ["d.log_prob(index)", *DISCRETE[1:], "D.kl_divergence(d, D.Categorical(logits=b))"],
    "D.OneHotCategorical(logits=a, validate_args=False)": [*DISCRETE, "d.mean"],
    "D.OneHotCategoricalStraightThrough(a)": ["d.rsample()"],
    "D.Bernoulli(a, validate_args=False)": [*DISCRETE, "d.mean", "d.variance", "D.kl_divergence(d, D.Bernoulli(b))"],
    "D.Bernoulli(logits=a, validate_args=False)": [*DISCRETE, "d.mean"],
    "D.RelaxedBernoulli(b, a)": SAMPLED,
    "D.RelaxedBernoulli(b, logits=a)": SAMPLED,
    "D.RelaxedOneHotCategorical(b, logits=a)": ["d.rsample()"],
    "D.MixtureSameFamily(D.Categorical(logits=a), D.Normal(b, 1))": ["d.log_prob(value)", "d.mean"],
    "D.TransformedDistribution(D.Normal(a, b), D.TanhTransform())": SAMPLED,
    "D.TransformedDistribution(D.Normal(a, 1), [D.SigmoidTransform()])": SAMPLED,
    "D.TransformedDistribution(D.Normal(a, 1), [D.transforms.AffineTransform(0, b)])": SAMPLED,
}
MADE = {
    "a": "torch.full((2,), 0.5, requires_grad={}).clone()",
    "b": "torch.full((2,), 0.5, requires_grad={}).clone()",
    "value": "torch.full((2,), 0.5, requires_grad={}).clone()",
    "square": "torch.eye(2, requires_grad={}).clone()",
    "index": "torch.tensor([0, 1])",
}
# It keeps the loss differentiable, whatever the result is.
LOSS = "loss = result.sum() + torch.zeros((), requires_grad=True)\n"


def probes(family, call):
    """Write to each tensor in turn, and go back twice, with all of them or only one needing grad."""
    names = [name for name in MADE if re.search(rf"\b{name}\b", f"{family} {call}")]
    choices = {tuple(names), *((name,) for name in names if name != "index")}
    for needing, last in product(sorted(choices), [*names, "result", None]):
        setup = "".join(f"{name} = {MADE[name].format(name in needing)}\n" for name in names)
        ending = f"with torch.no_grad():\n    {last}.add_(0)\n" if last else "loss.backward()\n"
        text = program(HEAD, setup, f"d = {family}\nresult = {call}\n", LOSS, ending, "loss.backward()\n")
        yield f"{call} with grad for {needing}, then {f'a write to {last}' if last else 'two backwards'}", text


@pytest.mark.parametrize("family", FAMILIES)
def test_the_analysis_agrees_with_pytorch(family, tmp_path):
    programs = dict(probe for call in FAMILIES[family] for probe in probes(family, call))
    assert disagreements(tmp_path, programs) == {}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sample_has_no_graph(family, tmp_path):
    setup = "".join(f"{name} = {made.format(True)}\n" for name, made in MADE.items())
    text = program(HEAD, setup, f"result = {family}.sample()\n", LOSS, "loss.backward()\n" * 2)
    assert disagreements(tmp_path, {family: text}) == {}


PROGRAMS = {
    "a reused action buffer": """
        policy, action, terms = nn.Linear(3, 2), torch.zeros(4, dtype=torch.long), []
        for _ in range(3):
            options = D.Categorical(logits=policy(torch.randn(4, 3)))
            action.copy_(options.sample())  # error: saved-modified
            terms.append(options.log_prob(action))
        torch.stack(terms).sum().backward()
    """,
    "an action clipped after its log-probability": """
        policy = nn.Linear(3, 2)
        options = D.Normal(policy(torch.randn(4, 3)), 1.0)
        action = options.sample()
        log_prob = options.log_prob(action)
        action.clamp_(-1, 1)
        log_prob.sum().backward()
    """,
    "logits that are computed once": """
        chance = torch.full((3,), 0.5, requires_grad=True)
        coins = D.Bernoulli(chance)
        for _ in range(3):
            coins.log_prob(coins.sample()).sum().backward()  # error: freed-graph
    """,
    "parameters that are used as they are": """
        centre, spread = torch.zeros(3, requires_grad=True), torch.ones(3, requires_grad=True)
        optimizer, fitted = torch.optim.SGD([centre, spread], lr=0.01), D.Normal(centre, spread)
        for _ in range(3):
            (-fitted.log_prob(torch.randn(3))).sum().backward()
            optimizer.step()
    """,
    "subclasses with a cached transform": """
        from torch.distributions.transforms import Transform

        class Squash(Transform):
            domain, codomain, bijective = D.constraints.real, D.constraints.interval(-1, 1), True
            def _call(self, x):
                return x.tanh()
            def log_abs_det_jacobian(self, x, y):
                return -2 * x.abs()

        class Squashed(D.transformed_distribution.TransformedDistribution):
            def __init__(self, loc, scale):
                super().__init__(D.Normal(loc, scale), [Squash(cache_size=1)])

        options = Squashed(nn.Linear(3, 2)(torch.randn(4, 3)), 1.0)
        action = options.rsample()
        log_prob = options.log_prob(action)
        action *= 2  # error: saved-modified
        (log_prob + action).sum().backward()
    """,
    "a subclass that wraps the methods": """
        from torch.distributions.categorical import Categorical

        class Column(Categorical):
            def sample(self):
                return super().sample().unsqueeze(-1)
            def log_prob(self, actions):
                return super().log_prob(actions.squeeze(-1))

        options = Column(logits=nn.Linear(3, 2)(torch.randn(4, 3)))
        actions = options.sample()
        loss = options.log_prob(actions).sum()
        actions += 1  # error: saved-modified
        loss.backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, judge):
    judge(program(HEAD, PROGRAMS[name]))


@pytest.mark.parametrize("built", ["D.Categorical(scores)", "D.Categorical(logits=scores)", "D.Normal(scores, 1)"])
def test_the_graph_of_an_unknown_network_passes_through(built, tmp_path):
    body = f"""
        optimizer, terms = torch.optim.Adam(policy.parameters()), []
        for state in states:
            scores = policy(state)
            options = {built}
            terms.append(options.log_prob(options.sample()))
            torch.stack(terms).sum().backward(retain_graph=True)
            optimizer.step()  # warning: stale-graph
    """
    assert_marks(tmp_path, program(HEAD, body))
