import torch

from operator_net import Spectral

net = torch.nn.Sequential(torch.nn.Conv1d(1, 3, 1), Spectral(3, modes=4), torch.nn.GELU(), torch.nn.Conv1d(3, 1, 1))
field = torch.randn(2, 1, 16)
(net(field) - field.cumsum(-1)).norm().backward()
