import torch

from ode import NeuralODE

start = torch.randn(8, 2)
torch.dist(NeuralODE()(start), -start).backward()
