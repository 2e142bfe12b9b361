import torch

from objectives import build

encoder = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(5))
criterion = build({"type": "SupervisedContrast", "temperature": 0.2})
criterion(encoder(torch.randn(6, 2, 3)), torch.tensor([0, 0, 1, 1, 2, 2])).backward()
