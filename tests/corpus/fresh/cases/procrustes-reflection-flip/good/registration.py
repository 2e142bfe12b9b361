import torch
from torch import nn


class Aligner(nn.Module):
    def __init__(self):
        super().__init__()
        self.confidence = nn.Sequential(nn.Linear(6, 1), nn.Softmax(dim=1))

    def forward(self, source, target):
        weights = self.confidence(torch.concat([source, target], dim=-1))
        factors = torch.linalg.svd((weights * source).mT @ target)
        left, right = factors.U, factors.Vh
        with torch.no_grad():
            mirrored = torch.linalg.det(left @ right) < 0
        left = left.clone()
        left[mirrored, :, -1] *= -1
        return left @ right
