from collections import deque

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

stages = [nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)) for _ in range(2)]
optimizer = torch.optim.Adam(p for stage in stages for p in stage.parameters())
in_flight = deque()


def finish_oldest():
    produced, received, loss = in_flight.popleft()
    loss.backward()
    torch.autograd.backward(produced, received.grad)


for batch in torch.randn(3, 10, 4):
    for micro in batch.chunk(5):
        produced = checkpoint(stages[0], micro, use_reentrant=False)
        received = produced.detach().requires_grad_()
        in_flight.append((produced, received, stages[1](received).mean()))
        if len(in_flight) > 2:
            finish_oldest()
    while in_flight:
        finish_oldest()
    optimizer.step()
    optimizer.zero_grad()
