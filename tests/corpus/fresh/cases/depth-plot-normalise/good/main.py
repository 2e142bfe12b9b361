import torch
from torch import nn

from utils.display import to_picture

net = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 1, 3), nn.Sigmoid())
optimizer = torch.optim.Adam(net.parameters())
pictures = {}
for step in range(4):
    image = torch.rand(2, 3, 6, 6)
    disparity = net(image)
    loss = disparity.diff(dim=-1).abs().mean() + (disparity - image.mean(1, True)).abs().mean()
    if step % 2 == 0:
        pictures[step] = to_picture(disparity)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
