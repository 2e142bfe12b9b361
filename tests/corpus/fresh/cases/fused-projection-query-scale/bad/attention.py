from abc import ABC, abstractmethod

from torch import nn


class AttentionBase(nn.Module, ABC):
    def __init__(self, width=8, heads=2):
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    @abstractmethod
    def scores(self, q, k): ...

    def forward(self, x):
        b, n, _ = x.shape
        q, k, v = self.qkv(x).view(b, n, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind(0)
        return self.out((self.scores(q, k).softmax(-1) @ v).transpose(1, 2).flatten(2))


class DotAttention(AttentionBase):
    def scores(self, q, k):
        q *= self.scale
        return q @ k.mT
