"""A wrapper clones its tensor before the first write, so the ReLU's result is never touched."""

import torch
from torch import nn


class Features:
    def __init__(self, values):
        self.values, self.owned = values, False

    def _writable(self):
        if not self.owned:
            self.values, self.owned = self.values.clone(), True
        return self.values

    def __iadd__(self, other):
        self._writable().add_(other)
        return self

    def __setitem__(self, where, value):
        self._writable()[where] = value


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(4, 6), nn.Linear(6, 2)
        self.position = nn.Parameter(torch.zeros(5, 6))

    def forward(self, x, padding):
        features = Features(self.encode(x).relu())
        features += self.position
        features[padding] = 0
        return self.decode(features.values)


Tagger()(torch.randn(3, 5, 4), torch.rand(3, 5) > 0.8).sum().backward()
