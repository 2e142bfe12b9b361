import torch
from torch import nn


class Steps:
    def centre_values(self, weights, values):
        values = values.clone()
        values -= values.mean(1, keepdim=True)
        return weights, values

    def prune_small(self, weights, values):
        for head in range(weights.size(1)):
            weights[:, head].masked_fill_(weights[:, head] < 0.05, 0)
        return weights, values


class Attention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.qkv = nn.Linear(12, 36)
        self.normalise = getattr(nn, config["normaliser"])(**config["normaliser_options"])
        self.steps = [getattr(Steps(), name) for name in config["steps"]]
        self.drop = nn.Dropout(0.1, inplace=True)
        self.out = nn.Linear(12, 12)

    def forward(self, x):
        q, k, values = self.qkv(x).view(*x.shape[:2], 3, 3, 4).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-1, -2)
        scores *= 0.5
        future = torch.ones(x.size(1), x.size(1), dtype=torch.bool).triu_(1)
        scores.masked_fill_(future, float("-inf"))
        weights = self.normalise(scores)
        for step in self.steps:
            weights, values = step(weights, values)
        y = self.drop(self.out((weights @ values).transpose(1, 2).flatten(2)))
        y += x
        return y
