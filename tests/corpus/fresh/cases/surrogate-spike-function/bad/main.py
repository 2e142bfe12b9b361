import torch

from neurons import LeakyNeurons

rates = LeakyNeurons()(torch.rand(3, 6, 5)).mean(1)
(rates - 0.2).pow(2).mean().backward()
