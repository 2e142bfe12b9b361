import torch

from layers import Conditioner

layer = Conditioner(4)
layer(torch.randn(2, 4, 6), torch.ones(2, 1, 6)).logsumexp(-1).sum().backward()
