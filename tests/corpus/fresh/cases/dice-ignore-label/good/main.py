import torch
from torch import nn

from losses import Compound

net = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4, affine=True), nn.LeakyReLU(inplace=True), nn.Conv3d(4, 3, 1))
criterion = Compound(classes=3, ignore=255)
labels = torch.randint(0, 3, (2, 4, 4, 4))
labels[:, 0] = 255
criterion(net(torch.randn(2, 1, 4, 4, 4)), labels).backward()
