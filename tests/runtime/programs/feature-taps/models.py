import torch
from torch import nn


class Student(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.GELU(), nn.Conv2d(4, 4, 3, padding=1))
        self.position = nn.Parameter(torch.empty(1, 4, 6, 6).normal_(std=0.02))
        self.head = nn.Sequential(nn.Linear(4, 10), nn.Hardswish(inplace=True), nn.Linear(10, 5))

    def forward(self, images):
        maps = self.encoder(images)
        maps += self.position
        pooled = maps.mean((2, 3))
        pooled *= 2
        return self.head(pooled)
