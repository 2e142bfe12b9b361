from typing import Optional

import torch
from torch import nn


class ConvModule(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.expand = nn.Conv1d(width, 2 * width, 1)
        self.depthwise = nn.Conv1d(width, width, 3, padding="same", groups=width)

    def forward(self, x: torch.Tensor, padding: Optional[torch.Tensor] = None) -> torch.Tensor:
        x = x.transpose(1, 2)
        if padding is not None:
            x.masked_fill_(padding.unsqueeze(1), 0.0)
        x = self.depthwise(nn.functional.glu(self.expand(x), dim=1))
        if padding is not None:
            x.masked_fill_(padding.unsqueeze(1), 0.0)
        return x.transpose(1, 2)


class Layer(nn.Module):
    def __init__(self, width: int, vocab: int):
        super().__init__()
        self.early = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocab), nn.LogSoftmax(-1))
        self.conv = ConvModule(width)

    def forward(self, x, padding):
        early = self.early(x)
        return x + self.conv(x, padding), early
