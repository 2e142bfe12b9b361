from dataclasses import dataclass, field

import torch
from torch import nn
from torch.distributions import Independent, Normal


@dataclass
class Learner:
    actor: nn.Module
    target_entropy: float = -2.0
    log_alpha: torch.Tensor = field(default_factory=lambda: torch.zeros(1, requires_grad=True))

    def __post_init__(self):
        self.optimizers = {
            "actor": torch.optim.Adam(self.actor.parameters()),
            "alpha": torch.optim.Adam([self.log_alpha]),
        }
        self.alpha = self.log_alpha.exp()

    def descend(self, name, loss):
        self.optimizers[name].zero_grad()
        loss.mean().backward()
        self.optimizers[name].step()

    def update(self, states):
        mean, spread = self.actor(states).chunk(2, dim=-1)
        policy = Independent(Normal(mean, nn.functional.softplus(spread)), 1)
        action = policy.rsample()
        log_prob = policy.log_prob(action)
        self.descend("actor", self.alpha.detach() * log_prob + action.square().sum(-1))
        self.descend("alpha", -self.alpha * (log_prob.detach() + self.target_entropy))
        self.alpha = self.log_alpha.exp()


learner = Learner(nn.Linear(3, 4))
for _ in range(3):
    learner.update(torch.randn(6, 3))
