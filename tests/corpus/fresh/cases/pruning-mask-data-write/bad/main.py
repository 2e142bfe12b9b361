import torch
from torch import nn

from pruning import MagnitudePruner

model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
pruner = MagnitudePruner(model, share=0.3)

for _ in range(4):
    loss = nn.functional.cross_entropy(model(torch.randn(5, 2, 8)), torch.randint(3, (5,)))
    pruner.step()
    optimizer.zero_grad()
    loss.backward()
    for stepper in (optimizer, schedule):
        stepper.step()
