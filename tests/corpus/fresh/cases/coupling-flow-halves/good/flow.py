import torch
from torch import nn


class Coupling(nn.Module):
    def __init__(self, features: int, flip: bool):
        super().__init__()
        half = features // 2
        first, second = slice(None, half), slice(half, None)
        self.kept, self.moved = (second, first) if flip else (first, second)
        self.net = nn.Sequential(nn.Linear(half, 8), nn.ELU(), nn.Linear(8, features))

    def forward(self, z):
        out = z.clone()
        log_scale, shift = self.net(z[:, self.kept]).chunk(2, 1)
        out[:, self.moved] = z[:, self.moved] * log_scale.exp() + shift
        return out, log_scale.sum(1)


class Flow(nn.ModuleList):
    def __init__(self, features=4, depth=2):
        super().__init__([Coupling(features, flip=bool(i % 2)) for i in range(depth)])

    def forward(self, z):
        volume = z.new_zeros(len(z))
        for layer in self:
            z, change = layer(z)
            volume += change
        return volume - 0.5 * z.pow(2).sum(1)
