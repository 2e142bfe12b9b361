import torch
import torch.nn.functional as F
from torch import nn


class Memory:
    def __init__(self, initial, batch):
        self.cells = initial.repeat(batch, 1, 1)

    def address(self, key):
        return F.softmax(torch.bmm(self.cells, key.unsqueeze(2)), dim=1)

    def __getitem__(self, weights):
        return (weights * self.cells).sum(1)

    def __setitem__(self, weights, value):
        self.cells.baddbmm_(weights, value.unsqueeze(1), beta=0.9)


class Machine(nn.Module):
    def __init__(self, width, slots):
        super().__init__()
        self.initial = nn.Parameter(torch.randn(slots, width))
        self.control = nn.Linear(width, 2 * width)

    def begin(self, batch):
        self.memory = Memory(self.initial, batch)

    def forward(self, item):
        key, value = self.control(item).chunk(2, -1)
        where = self.memory.address(key)
        self.memory[where] = value
        return self.memory[where].sigmoid()
