import torch

from ponder import Ponder

state, cost = Ponder(4)(torch.randn(3, 4))
(state.square().mean() + 0.01 * cost).backward()
