import random
from collections import namedtuple
from itertools import count

import torch
import torch.nn.functional as F
from torch.distributions import Categorical

Choice = namedtuple("Choice", ["log_prob", "value"])


class Policy(torch.nn.Module):
    def __init__(self):
        super(Policy, self).__init__()
        self.body = torch.nn.Linear(3, 8)
        self.act, self.worth = torch.nn.Linear(8, 2), torch.nn.Linear(8, 1)
        self.choices, self.rewards = [], []

    def forward(self, seen):
        h = F.relu(self.body(seen))
        options = Categorical(logits=self.act(h))
        action = options.sample()
        self.choices.append(Choice(options.log_prob(action), self.worth(h)))
        return action.item()


policy = Policy()
optimizer = torch.optim.Adam(policy.parameters())


def learn():
    ahead, terms = 0, []
    for (log_prob, value), reward in zip(policy.choices[::-1], policy.rewards[::-1]):
        ahead = reward + 0.9 * ahead
        terms.append(-log_prob * (ahead - value.item()) + F.smooth_l1_loss(value, torch.tensor([ahead])))
    optimizer.zero_grad()
    torch.stack(terms).sum().backward()
    optimizer.step()


for episode in range(3):
    for t in count():
        policy.rewards.append(float(policy(torch.randn(3))))
        if t > 3 or random.random() < 0.1:
            break
    learn()
