import torch

from centres import CentreLoss, Heads

heads = Heads(4, {"heat": 3, "size": 2})
criterion = CentreLoss()
optimizer = torch.optim.Adam(heads.parameters(), 1e-3)
for _ in range(2):
    truth = {"heat": torch.rand(2, 3, 8, 8), "size": torch.rand(2, 2, 8, 8)}
    truth["heat"][:, 0, 4, 4] = 1
    loss, parts = criterion(heads(torch.randn(2, 4, 8, 8)), truth)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
