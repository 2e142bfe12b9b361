import torch
from torch import nn


def invert(generator, picture, steps=6, project_every=3):
    code = torch.randn(1, 4).requires_grad_()
    optimizer = torch.optim.Adam([code], lr=0.05)
    for step in range(1, steps + 1):
        loss = torch.dist(generator(code), picture)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if not step % project_every:
            code.renorm_(2, 0, 2.0)
    return code.detach()


generator = nn.Sequential(nn.Linear(4, 16), nn.Unflatten(1, (1, 4, 4)), nn.Upsample(scale_factor=2), nn.Sigmoid())
for parameter in generator.parameters():
    parameter.requires_grad = False
print(invert(generator, torch.rand(1, 1, 8, 8)))
