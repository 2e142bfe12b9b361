import copy

import torch
import torch.nn.functional as F
from torch import nn


def mlp(*sizes):
    layers = []
    for a, b in zip(sizes, sizes[1:]):
        layers += [nn.Linear(a, b), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Agent:
    def __init__(self):
        self.actor, self.critics = mlp(3, 8, 1), nn.ModuleList([mlp(4, 8, 1), mlp(4, 8, 1)])
        self.slow = copy.deepcopy(self.critics).requires_grad_(False)
        self.actor_opt = torch.optim.Adam(self.actor.parameters())
        self.critic_opt = torch.optim.Adam(self.critics.parameters())
        self.updates = 0

    def update(self, state, action, reward, after):
        self.updates += 1
        proposal = self.actor(state).tanh()
        with torch.no_grad():
            move = self.actor(after).tanh_().add_(torch.randn_like(action).clamp_(-0.2, 0.2))
            goal = torch.minimum(*(q(torch.cat([after, move], 1)) for q in self.slow)).mul_(0.99).add_(reward)
        self.critic_opt.zero_grad()
        sum(F.mse_loss(q(torch.cat([state, action], 1)), goal) for q in self.critics).backward()
        self.critic_opt.step()
        if self.updates % 2:
            return
        self.actor_opt.zero_grad()
        self.critics[0](torch.cat([state, proposal], 1)).mean().neg().backward()
        self.actor_opt.step()
        for slow, fast in zip(self.slow.parameters(), self.critics.parameters()):
            slow.lerp_(fast.detach(), 0.01)


agent = Agent()
for _ in range(4):
    agent.update(*torch.randn(5, 8).split([3, 1, 1, 3], dim=1))
