import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.05)
slots = [torch.empty(3, 4), torch.empty(3, 4)]
data = torch.randn(7, 3, 4)

slots[0].copy_(data[0])
for step in range(len(data) - 1):
    loss = model(slots[step % 2]).square().mean()
    slots[(step + 1) % 2].copy_(data[step + 1], non_blocking=True)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
