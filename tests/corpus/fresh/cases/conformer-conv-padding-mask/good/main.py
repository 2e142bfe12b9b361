import torch

from encoder import Layer

layer = Layer(6, 5)
frames = torch.nn.Linear(4, 6)(torch.randn(2, 7, 4))
padding = torch.arange(7) >= torch.tensor([[7], [5]])
hidden, early = layer(frames, padding)
(hidden.square().mean() - early[..., 0].mean()).backward()
