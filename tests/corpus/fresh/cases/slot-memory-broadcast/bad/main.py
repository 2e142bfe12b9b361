import torch

from slots import SlotReader

SlotReader()(torch.randn(4, 7, 6)).mean().backward()
