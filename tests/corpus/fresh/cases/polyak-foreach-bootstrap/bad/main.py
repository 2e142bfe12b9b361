import copy
from types import SimpleNamespace

import torch
from torch import nn

settings = SimpleNamespace(tau=0.05, steps=4, width=8)
online = nn.Sequential(nn.Linear(5, settings.width), nn.ReLU(), nn.Linear(settings.width, 4))
target = copy.deepcopy(online).requires_grad_(False)
augmenter = nn.Linear(5, 5)
optimizer = torch.optim.SGD(nn.ModuleList([online, augmenter]).parameters(), lr=0.1, momentum=0.9)


@torch.no_grad()
def follow(slow, fast):
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), settings.tau)


for _ in range(settings.steps):
    view = torch.randn(12, 5)
    loss = -nn.functional.cosine_similarity(online(view), target(augmenter(view))).mean()
    follow(target, online)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
