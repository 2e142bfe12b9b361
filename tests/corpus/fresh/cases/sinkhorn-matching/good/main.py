import torch

from matching import KeypointMatcher

plan = KeypointMatcher()(torch.randn(2, 5, 6), torch.randn(2, 5, 6))
(-plan.diagonal(dim1=1, dim2=2).log().mean()).backward()
