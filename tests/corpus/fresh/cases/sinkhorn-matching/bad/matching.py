import torch
from torch import nn


def sinkhorn(scores, iterations, tolerance=1e-6):
    plan = scores.exp()
    while (iterations := iterations - 1) >= 0:
        for axis in (-1, -2):
            plan /= plan.sum(axis, keepdim=True)
        if (plan.sum(-1) - 1).abs().max() < tolerance:
            break
    return plan


class KeypointMatcher(nn.Module):
    def __init__(self, width=6, iterations=4):
        super().__init__()
        self.describe, self.iterations = nn.Linear(width, width), iterations

    def forward(self, left, right):
        left, right = map(self.describe, (left, right))
        return sinkhorn(torch.einsum("bmd,bnd->bmn", left, right), self.iterations)
