import torch
from torch import nn


class Masked(nn.Linear):
    def __init__(self, inner, outer):
        super().__init__(inner, outer)
        self.register_buffer("mask", torch.ones(outer, inner))

    def forward(self, x):
        return nn.functional.linear(x, self.weight * self.mask, self.bias)


class Made(nn.Sequential):
    def __init__(self, size, hidden):
        super().__init__(Masked(size, hidden), nn.ReLU(), Masked(hidden, size))
        self.size, self.hidden = size, hidden

    def shuffle(self):
        order, degree = torch.randperm(self.size), torch.randint(self.size - 1, (self.hidden,))
        self[0].mask = (degree[:, None] >= order).float()
        self[2].mask = (order[:, None] > degree).float()
