import torch

from registration import Aligner

source = torch.randn(2, 8, 3)
rotation = Aligner()(source, source.flip(-1))
(rotation - torch.eye(3)).square().sum().backward()
