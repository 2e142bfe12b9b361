"""Each task's gradient is taken from a retained graph and projected in place; the step comes last."""

import itertools

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
parameters = list(model.parameters())
optimizer = torch.optim.SGD(parameters, lr=0.1)

for _ in range(3):
    losses = model(torch.randn(6, 4)).square().mean(0).unbind()
    gradients = [
        parameters_to_vector(torch.autograd.grad(loss, parameters, retain_graph=i < len(losses) - 1))
        for i, loss in enumerate(losses)
    ]
    for ours, theirs in itertools.permutations(gradients, 2):
        if (overlap := ours @ theirs) < 0:
            ours -= overlap / theirs.norm() ** 2 * theirs
    pieces = torch.stack(gradients).sum(0).split([p.numel() for p in parameters])
    for p, piece in zip(parameters, pieces):
        p.grad = piece.view_as(p)
    optimizer.step()
