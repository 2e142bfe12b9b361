import torch
from torch import nn


class SlotReader(nn.Module):
    def __init__(self, slots=3, width=6, rounds=2):
        super().__init__()
        self.seed = nn.Parameter(torch.randn(1, slots, width))
        self.norm, self.value, self.rounds = nn.LayerNorm(width), nn.Linear(width, width), rounds

    def forward(self, tokens):
        slots = torch.broadcast_to(self.norm(self.seed), (tokens.size(0), *self.seed.shape[1:]))
        slots += 0.1 * torch.randn(slots.shape)
        for _ in range(self.rounds):
            share = torch.softmax(slots @ tokens.transpose(1, 2), dim=1)
            slots = slots + share @ self.value(tokens)
        return slots
