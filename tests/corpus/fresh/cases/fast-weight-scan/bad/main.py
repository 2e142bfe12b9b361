import torch

from fast_weights import FastWeights

layer = FastWeights(4)
with torch.no_grad():
    print(layer(torch.randn(2, 3, 4)).shape)
layer(torch.randn(2, 3, 4)).var().backward()
