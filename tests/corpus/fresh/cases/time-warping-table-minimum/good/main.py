import torch

from warping import WarpLoss

forecast = torch.nn.RNN(1, 2, batch_first=True)(torch.randn(3, 4, 1))[0]
WarpLoss()(forecast, torch.randn(3, 4, 2)).backward()
