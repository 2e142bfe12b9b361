import random

import torch
from torch import nn


class Masker(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(1, width, 4, 2), nn.GELU())
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Dropout(0.1))
        self.blank = nn.Parameter(torch.rand(width))
        self.context = nn.LSTM(width, width, batch_first=True)

    def forward(self, wave, lengths):
        features = self.front(wave[:, None]).transpose(1, 2)
        penalty = features.pow(2).mean()
        h = self.project(features)
        goal = h.detach().clone()
        hidden = torch.zeros(h.shape[:2], dtype=torch.bool)
        for row, length in enumerate(lengths):
            start = random.randrange(length - 2)
            hidden[row, start : start + 2] = True
            h[row, length:] = 0
        h[hidden] = self.blank.to(h.dtype)
        h.narrow(2, random.randrange(3), 1).zero_()
        out, _ = self.context(h)
        error = nn.functional.mse_loss(out[hidden], goal[hidden], reduction="none")
        error[error > 4] = 0
        return error.mean() + penalty


Masker(4)(torch.randn(2, 20), [9, 6]).backward()
