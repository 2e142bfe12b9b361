import torch
from torch import nn


class Ponder(nn.Module):
    def __init__(self, width, limit=4):
        super().__init__()
        self.think = nn.TransformerEncoderLayer(width, 2, 8, batch_first=True)
        self.halt = nn.Linear(width, 1)
        self.limit = limit

    def forward(self, state):
        running = torch.ones(len(state), 1, dtype=torch.bool)
        spent = torch.zeros(len(state), 1)
        hops = 0
        while running.any() and hops < self.limit:
            state = torch.where(running, self.think(state), state)
            spent += torch.sigmoid(self.halt(state)) * running.float()
            running = running & (spent < 0.99)
            hops += 1
        return state, spent.mean()
