import torch

from pooling import BagClassifier

bags = torch.randn(3, 5, 4)
present = torch.rand(3, 5) > 0.2
present[:, 0] = True
BagClassifier(4)(bags, present).sum().backward()
