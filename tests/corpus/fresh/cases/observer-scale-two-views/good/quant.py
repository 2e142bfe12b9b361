import torch
from torch import nn


class FakeQuant(nn.Module):
    def __init__(self, bits=8):
        super().__init__()
        self.top = 2 ** (bits - 1) - 1
        self.register_buffer("scale", torch.ones(1))

    def forward(self, x):
        if self.training:
            self.scale.copy_(x.detach().abs().amax() / self.top)
        scale = self.scale.clone()
        steps = x / scale
        steps = steps + (steps.round() - steps).detach()
        return steps.clamp(-self.top, self.top) * scale


class QuantLinear(nn.Linear):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.quantise = FakeQuant()

    def forward(self, x):
        return nn.functional.linear(x, self.quantise(self.weight), self.bias)
