import torch

from reader import Reader

model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
reader = Reader(rows=3, columns=4)
for step in range(2):
    losses = [model(reader.read()).square().mean() for _ in range(3)]
    optimizer.zero_grad()
    torch.stack(losses).mean().backward()
    optimizer.step()
