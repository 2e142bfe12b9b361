import torch
import torch.nn.functional as F

from quant import QuantLinear

encoder = torch.nn.Sequential(QuantLinear(6, 8), torch.nn.ReLU6(), QuantLinear(8, 4))
first, second = torch.randn(2, 5, 6)
(1 - F.cosine_similarity(encoder(first), encoder(second))).mean().backward()
