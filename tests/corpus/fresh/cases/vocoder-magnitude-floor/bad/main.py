import torch
from torch import nn

from spectral import MultiResolution

vocoder = nn.Sequential(nn.ConvTranspose1d(5, 4, 16, 8, 4), nn.LeakyReLU(0.1, True), nn.Conv1d(4, 1, 7, padding=3), nn.Tanh())
wave = vocoder(torch.randn(2, 5, 16)).squeeze(1)
MultiResolution()(wave, torch.randn(2, 128)).backward()
