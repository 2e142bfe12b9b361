import torch
from torch import nn


class Linear(nn.Linear):
    def __init__(self, inner, outer, rank=2):
        nn.Linear.__init__(self, inner, outer)
        self.weight.requires_grad = False
        self.down = nn.Parameter(torch.randn(rank, inner))
        self.up = nn.Parameter(torch.randn(outer, rank) * 0.01)
        self.merged = False

    def train(self, mode=True):
        super().train(mode)
        if mode == self.merged:
            with torch.no_grad():
                self.weight.addmm_(self.up, self.down, alpha=-1 if mode else 1)
            self.merged = not mode
        return self

    def forward(self, x):
        y = super().forward(x)
        if not self.merged:
            y += x @ self.down.t() @ self.up.t()
        return y
