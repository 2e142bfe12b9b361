"""Reptile rewrites the weights between tasks, when no graph is alive."""

from copy import deepcopy

import torch
from torch import nn

model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
history = []

for task in range(3):
    before = deepcopy(model.state_dict())
    x = torch.rand(10, 1)
    for _ in range(3):
        model.zero_grad()
        loss = (model(x) - torch.sin(x + task)).pow(2).mean()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.02 * p.grad.data
        history.append(loss)
    after = model.state_dict()
    model.load_state_dict({name: before[name].lerp(after[name], 0.1) for name in before})

print(torch.stack(history).mean().item())
