import torch

from acoustics import Medium

medium = Medium(12)
trace = medium(torch.sin(torch.linspace(0, 3, 6)), source=3, receiver=5)
(trace - 0.1).pow(2).sum().backward()
