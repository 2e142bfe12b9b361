"""A failed step is retried in halves; the abandoned forward never reaches a backward."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def step(batch):
    loss = model(batch).square().mean()
    try:
        if len(batch) > 4:
            raise MemoryError
    except MemoryError:
        for half in batch.chunk(2):
            step(half)
    else:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


for _ in range(3):
    print(step(torch.randn(8, 4)))
