"""A custom Function works in place on scratch tensors, in both directions, and marks the input that it overwrites."""

import torch
from torch import nn


class ThriftySoftsign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        size = x.abs()
        size += 1
        x.div_(size)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        slope = y.abs().neg_().add_(1)
        slope *= slope
        return slope.mul_(grad)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        y = self.second(ThriftySoftsign.apply(self.first(x)))
        y += x
        return y


nn.Sequential(Block(), Block())(torch.randn(3, 4)).sum().backward()
