import torch

from gates import GatedUnit

unit = GatedUnit(4)
out, skip = unit(torch.randn(2, 4, 9), torch.randn(2, 8, 1))
(out.mean() + skip.abs().mean()).backward()
