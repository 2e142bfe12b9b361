import torch

from filters import Kalman

model = Kalman(3, 2)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for track in torch.randn(2, 5, 2):
    optimizer.zero_grad()
    model(track).backward()
    optimizer.step()
