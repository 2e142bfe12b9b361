import torch
from torch import nn


class Offset(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(width))

    def forward(self, x, inplace=False):
        if inplace:
            return x.add_(self.offset)
        return x + self.offset


class Prompted(nn.Module):
    def __init__(self, width, prompts=3):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(width, width), nn.Sigmoid())
        self.offsets = nn.ModuleList(Offset(width) for _ in range(prompts))

    def forward(self, x):
        h = original = self.encode(x)
        for offset in self.offsets:
            h = offset(h, inplace=h is not original)
        gate = h.sigmoid()
        if gate.grad_fn is None:
            gate *= original
        else:
            gate = gate * original
        return gate


model = Prompted(4)
model(torch.randn(2, 4)).sum().backward()
with torch.no_grad():
    model(torch.randn(2, 4))
