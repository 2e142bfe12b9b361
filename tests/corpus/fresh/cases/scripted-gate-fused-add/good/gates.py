import torch
from torch import nn


@torch.jit.script
def gated(a, b, half):
    # type: (Tensor, Tensor, int) -> Tensor
    a = a + b
    return torch.tanh(a[:, :half]) * torch.sigmoid(a[:, half:])


class GatedUnit(nn.Module):
    __constants__ = ["width"]

    def __init__(self, width):
        super().__init__()
        self.width = width
        self.dilated = nn.Conv1d(width, 2 * width, 3, padding=2, dilation=2)
        self.skip = nn.GroupNorm(2, 2 * width)

    def forward(self, x, speaker):
        h = self.dilated(x)
        skip = self.skip(h)
        return x + gated(h, speaker, self.width), skip
