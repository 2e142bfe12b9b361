import torch
from torch import nn
from torch.nn.utils import parametrize


class Rotation(nn.Module):
    def forward(self, raw):
        upper = raw.triu(1)
        return torch.matrix_exp(upper - upper.T)


class Recurrent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.loop = nn.Linear(width, width, bias=False)
        parametrize.register_parametrization(self.loop, "weight", Rotation())

    def forward(self, steps):
        h = torch.zeros_like(steps[0])
        for x in steps:
            h = torch.relu(self.loop(h) + x)
        return h


model = Recurrent(4)
optimizer = torch.optim.RMSprop(model.parameters())
with parametrize.cached():
    for steps in torch.randn(3, 5, 2, 4):
        optimizer.zero_grad()
        (model(steps) - steps[0]).square().mean().backward()
        optimizer.step()
