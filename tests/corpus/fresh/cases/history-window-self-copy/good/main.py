import torch
from torch import nn


class LossScaler(nn.Module):
    """Divides a loss by the largest of its recent values."""

    def __init__(self, length=8):
        super().__init__()
        self.register_buffer("recent", torch.ones(length))

    def forward(self, loss):
        with torch.no_grad():
            self.recent.copy_(self.recent.roll(1))
            self.recent[0] = loss
        return loss / self.recent.max()


forecaster, scaler = nn.Linear(6, 1), LossScaler()
optimizer = torch.optim.NAdam(forecaster.parameters())
for window in torch.randn(20).unfold(0, 7, 4):
    optimizer.zero_grad()
    scaler((forecaster(window[:-1]) - window[-1]).abs().sum()).backward()
    optimizer.step()
