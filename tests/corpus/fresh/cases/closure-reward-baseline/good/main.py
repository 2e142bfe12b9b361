import itertools

import torch
from torch import nn
from torch.distributions import Categorical


def moving_average(decay):
    value = None

    def update(sample):
        nonlocal value
        value = sample if value is None else decay * value + (1 - decay) * sample
        return value

    return update


class Controller(nn.Module):
    def __init__(self, choices=4):
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 8))
        self.mix = nn.Linear(8, 8)
        self.choose = nn.Linear(8, choices)

    def forward(self, depth=3):
        state, picks, log_prob, entropy = self.start, [], 0, 0
        for _ in range(depth):
            state = torch.tanh(self.mix(state))
            options = Categorical(logits=self.choose(state))
            pick = options.sample()
            picks.append(pick.item())
            log_prob, entropy = log_prob + options.log_prob(pick), entropy + options.entropy()
        return picks, log_prob, entropy


controller = Controller()
optimizer = torch.optim.Adam(controller.parameters(), lr=3e-3)
baseline = moving_average(0.9)

for trial in itertools.count():
    architecture, log_prob, entropy = controller()
    reward = sum(architecture) / 9 + 0.01 * entropy
    advantage = reward - baseline(reward.item())
    optimizer.zero_grad()
    (-log_prob * advantage).sum().backward(retain_graph=True)
    optimizer.step()
    if trial >= 4:
        break
