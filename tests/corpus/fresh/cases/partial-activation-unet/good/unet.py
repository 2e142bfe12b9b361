import torch
from torch import nn

from layers import down


class SmallUNet(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.stem = nn.Conv2d(1, width, 3, padding=1)
        self.skip_norm = nn.GroupNorm(2, width)
        for name, layer in {"down": down(width, width), "up": nn.ConvTranspose2d(width, width, 2, 2)}.items():
            self.add_module(name, layer)
        self.head = nn.Conv2d(2 * width, 1, 1)

    def forward(self, x):
        x = self.stem(x)
        skip = self.skip_norm(x)
        return self.head(torch.cat([skip, self.up(self.down(x))], 1))
