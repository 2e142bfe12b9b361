import operator
from functools import reduce

import torch
from torch import nn


class GatedLayer(nn.Module):
    def __init__(self, channels, dilation):
        super().__init__()
        self.pad = nn.ConstantPad1d((dilation, 0), 0.0)
        self.conv = nn.Conv1d(channels, 2 * channels, 2, dilation=dilation)
        self.skip = nn.Conv1d(channels, channels, 1)

    def forward(self, x):
        signal, gate = self.conv(self.pad(x)).chunk(2, dim=1)
        gated = signal.tanh() * gate.sigmoid()
        return x + gated, torch.tanh(self.skip(gated))


class WaveNet(nn.Module):
    def __init__(self, channels=4, depth=3):
        super().__init__()
        self.lift = nn.Conv1d(1, channels, 1)
        self.layers = nn.ModuleList(GatedLayer(channels, 2**i) for i in range(depth))
        self.project = nn.Conv1d(channels, 1, 1)

    def skips(self, x):
        for layer in self.layers:
            x, skip = layer(x)
            yield skip

    def forward(self, audio):
        return self.project(reduce(operator.iadd, self.skips(self.lift(audio))))
