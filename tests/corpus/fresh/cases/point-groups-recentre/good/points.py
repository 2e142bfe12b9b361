import torch
from torch import nn


class GroupAll(nn.Module):
    def __init__(self, width, centres=4):
        super().__init__()
        self.centres = centres
        self.mlp = nn.Sequential(nn.Conv2d(3, width, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True))

    def forward(self, xyz):
        B, N, C = xyz.shape
        centres = xyz[:, torch.randperm(N)[: self.centres]]
        grouped = xyz.view(B, 1, N, C).expand(-1, self.centres, -1, -1)
        grouped = grouped.contiguous()
        grouped -= centres.view(B, self.centres, 1, C)
        return torch.max(self.mlp(grouped.permute(0, 3, 2, 1)), 2)[0]
