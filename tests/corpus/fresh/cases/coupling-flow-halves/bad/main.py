import torch

from flow import Flow

(-Flow()(torch.randn(16, 4)).mean()).backward()
