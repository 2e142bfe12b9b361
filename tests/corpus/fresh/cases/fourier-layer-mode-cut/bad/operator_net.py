import torch
from torch import fft, nn


class Spectral(nn.Module):
    def __init__(self, channels, modes):
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.rand(channels, channels, modes, dtype=torch.cfloat) / channels)

    def forward(self, x):
        spectrum = fft.rfft(x)
        low = (Ellipsis, slice(self.modes))
        mixed = torch.einsum("bim,iom->bom", spectrum[low], self.weight)
        spectrum[low] = mixed
        return fft.irfft(spectrum, n=x.size(-1))
