"""Persistent Langevin chains move in place, each time after their graph has been used."""

import torch
from torch import nn

energy = nn.Sequential(nn.Linear(2, 12), nn.SiLU(), nn.Linear(12, 1))
optimizer = torch.optim.Adam(energy.parameters())
chains = torch.randn(32, 2)


def sample(count, steps=3):
    picked = torch.randperm(len(chains))[:count]
    points = chains[picked].requires_grad_()
    noise = torch.empty_like(points)
    for _ in range(steps):
        (slope,) = torch.autograd.grad(energy(points).sum(), points)
        points.data.add_(slope.clamp_(-1, 1), alpha=-0.1).add_(noise.normal_(0, 0.01))
    points.detach_()
    chains[picked] = points
    return points


for _ in range(3):
    real_energy = energy(torch.randn(8, 2) + 1)
    loss = real_energy.mean() - energy(sample(8)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
