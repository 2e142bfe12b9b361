import torch

from attention import DotAttention

DotAttention()(torch.randn(2, 5, 8)).sum().backward()
