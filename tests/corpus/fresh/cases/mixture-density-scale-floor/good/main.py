import torch

from density import MixtureHead

head = MixtureHead(4, components=3)
(-head(torch.randn(5, 4)).log_prob(torch.randn(5)).mean()).backward()
