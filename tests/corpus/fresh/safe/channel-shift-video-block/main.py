import torch
from torch import nn


class ShiftBlock(nn.Module):
    def __init__(self, channels, frames):
        super().__init__()
        self.frames = frames
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.norm = nn.BatchNorm2d(channels)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1), nn.Hardsigmoid(inplace=True))
        self.act = nn.ReLU(inplace=True)

    def shift(self, x):
        clips = x.unflatten(0, (-1, self.frames))
        moved = torch.zeros_like(clips)
        moved[:, 1:, :1] = clips[:, :-1, :1]
        moved[:, :-1, 1:2] = clips[:, 1:, 1:2]
        moved[:, :, 2:] = clips[:, :, 2:]
        return moved.flatten(0, 1)

    def forward(self, x):
        out = self.norm(self.conv(self.shift(x)))
        out = out * self.gate(out)
        out += x
        return self.act(out)


net = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(True), ShiftBlock(4, 3), ShiftBlock(4, 3), nn.MaxPool2d(2), nn.Dropout(0.2, True))
net(torch.randn(6, 3, 4, 4)).mean().backward()
