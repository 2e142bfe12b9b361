import torch
from torch import nn


class Midpoint:
    def __init__(self, field, step):
        self.field, self.step = field, step

    def __call__(self, state):
        halfway = torch.empty_like(state)
        torch.add(state, self.field(state), alpha=self.step / 2, out=halfway)
        return state + self.step * self.field(halfway)


class NeuralODE(nn.Module):
    def __init__(self, steps=4):
        super().__init__()
        self.field = nn.Sequential(nn.Linear(2, 10), nn.Softplus(), nn.Linear(10, 2))
        self.advance, self.steps = Midpoint(self.field, 1 / steps), steps

    def forward(self, state):
        for _ in range(self.steps):
            state = self.advance(state)
        return state
