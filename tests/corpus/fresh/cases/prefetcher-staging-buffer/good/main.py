import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from prefetch import Prefetcher

ACCUMULATE = 2
loader = DataLoader(TensorDataset(torch.randn(16, 3), torch.randn(16, 1)), batch_size=4)
model = nn.Sequential(nn.Linear(3, 6), nn.Mish(), nn.Linear(6, 1))
optimizer = torch.optim.Adagrad(model.parameters())

pending = []
for features, target in Prefetcher(loader, (4, 3)):
    pending.append(nn.functional.huber_loss(model(features), target))
    if len(pending) == ACCUMULATE:
        torch.stack(pending).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        pending.clear()
