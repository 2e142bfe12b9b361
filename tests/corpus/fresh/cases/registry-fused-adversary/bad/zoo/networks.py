from torch import nn

from .registry import register


@register("mlp")
class Perceptron(nn.Sequential):
    def __init__(self, inputs, outputs, hidden=16):
        super().__init__(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))
