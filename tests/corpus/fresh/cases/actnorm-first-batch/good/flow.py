import torch
from torch import nn


class ActNorm(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(1, channels, 1, 1))
        self.log_gain = nn.Parameter(torch.zeros(1, channels, 1, 1))
        self.register_buffer("ready", torch.tensor(0, dtype=torch.uint8))

    @torch.no_grad()
    def calibrate(self, x):
        spread, centre = torch.std_mean(x, dim=(0, 2, 3), keepdim=True)
        self.shift.copy_(-centre)
        self.log_gain.copy_(-spread.log())
        self.ready.fill_(1)

    def forward(self, x):
        if self.ready.item() == 0:
            self.calibrate(x)
        return (x + self.shift) * self.log_gain.exp(), self.log_gain.sum() * x[0, 0].numel()


class Step(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = ActNorm(channels)
        self.mix = nn.Parameter(torch.linalg.qr(torch.randn(channels, channels)).Q)

    def forward(self, x):
        x, logdet = self.norm(x)
        logdet += torch.slogdet(self.mix)[1] * x[0, 0].numel()
        return nn.functional.conv2d(x, self.mix[:, :, None, None]), logdet
