import torch
from torch import nn


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(potential, threshold):
        return (potential > threshold).to(potential.dtype)

    @staticmethod
    def setup_context(ctx, inputs, output):
        potential, ctx.threshold = inputs
        ctx.save_for_backward(potential)

    @staticmethod
    def backward(ctx, grad):
        (potential,) = ctx.saved_tensors
        return grad / (1 + 10 * (potential - ctx.threshold).abs()) ** 2, None


spike = Spike.apply


class LeakyNeurons(nn.Module):
    def __init__(self, inputs=5, neurons=7, leak=0.9):
        super().__init__()
        self.synapses, self.leak = nn.Linear(inputs, neurons), leak

    def forward(self, currents):
        potential, train = 0.0, []
        for current in currents.unbind(1):
            potential = self.leak * potential + self.synapses(current)
            fired = spike(potential, 0.5)
            potential = potential.masked_fill(fired.bool(), 0)
            train.append(fired)
        return torch.stack(train, 1)
