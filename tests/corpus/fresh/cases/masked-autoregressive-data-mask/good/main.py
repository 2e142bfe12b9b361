import torch
import torch.nn.functional as F

from made import Made

model = Made(5, 8)
x = torch.bernoulli(torch.full((6, 5), 0.5))
logits = torch.zeros_like(x)
for ordering in range(3):
    model.shuffle()
    logits += model(x)
F.binary_cross_entropy_with_logits(logits / 3, x).backward()
