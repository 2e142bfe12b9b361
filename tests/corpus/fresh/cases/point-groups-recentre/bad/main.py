import torch

from points import GroupAll

GroupAll(6)(torch.randn(2, 9, 3)).sum().backward()
