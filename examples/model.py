import torch
from torch import nn


class GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(width, width)
        self.relu = nn.ReLU()

    def forward(self, skip: torch.Tensor) -> torch.Tensor:
        out = self.relu(self.mix(skip))
        out += skip
        return out


class Forecaster(nn.Module):
    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.rnn = nn.GRU(1, width, batch_first=True)
        self.block = GatedBlock(width)
        self.head = nn.Linear(width, 1)

    def forward(self, series: torch.Tensor, state: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        features, state = self.rnn(series, state)
        return self.head(self.block(features)), state
