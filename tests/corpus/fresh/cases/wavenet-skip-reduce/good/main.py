import torch

from wavenet import WaveNet

audio = torch.randn(2, 1, 33)
(WaveNet()(audio[..., :-1]) - audio[..., 1:]).square().mean().backward()
