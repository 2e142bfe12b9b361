import torch
from model import ResidualBlock

block = ResidualBlock(8)
loss = block(torch.randn(2, 8, 16, 16)).mean()
loss.backward()
