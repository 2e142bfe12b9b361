import torch

from capsules import Routing

lengths = Routing(6, 3, 4)(torch.randn(2, 6, 4))
torch.nn.MultiMarginLoss()(lengths, torch.tensor([0, 2])).backward()
