import torch

from boxes import BoxHead

found = BoxHead()(torch.randn(2, 5, 8))
loss = (found.corners - torch.rand(2, 5, 4)).abs().mean() + 0.1 * found.area.mean()
loss.backward()
