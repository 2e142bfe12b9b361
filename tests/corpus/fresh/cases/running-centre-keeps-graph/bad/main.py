import torch
from torch.utils.data import DataLoader, TensorDataset

from anomaly import Compactness

encoder = torch.nn.Sequential(torch.nn.Linear(6, 5, bias=False), torch.nn.SELU(), torch.nn.Linear(5, 3, bias=False))
criterion = Compactness(3)
optimizer = torch.optim.Adagrad(encoder.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
for (x,) in DataLoader(TensorDataset(torch.randn(16, 6)), batch_size=4):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = criterion(encoder(x).float())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
