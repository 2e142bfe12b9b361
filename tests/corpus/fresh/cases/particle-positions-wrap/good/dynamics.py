from typing import NamedTuple

import torch
from torch import nn


class State(NamedTuple):
    position: torch.Tensor
    velocity: torch.Tensor


class Fluid(nn.Module):
    def __init__(self, box, dt=0.05):
        super().__init__()
        self.box, self.dt = box, dt
        self.drag = nn.Parameter(torch.tensor(0.1))

    def forward(self, state: State):
        velocity = state.velocity * (1 - self.drag * self.dt)
        position = state.position.add(velocity, alpha=self.dt)
        energy = nn.functional.pdist(position).reciprocal().sum()
        position = position % self.box
        return state._replace(position=position, velocity=velocity), energy
