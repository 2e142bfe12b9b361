import torch
from torch import nn


class Shift(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = amount

    def forward(self, x):
        shifted = x.clone()
        shifted[:, ::2] += self.amount
        return shifted


class Jitter(nn.Module):
    def __init__(self, sigma):
        super().__init__()
        self.sigma = sigma

    def forward(self, x):
        return x + torch.empty_like(x).normal_(0, self.sigma)


class ChannelDrop(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, x):
        keep = x.new_empty(x.size(0), x.size(1), 1).bernoulli_(1 - self.rate)
        keep.div_(1 - self.rate)
        return x.mul_(keep)
