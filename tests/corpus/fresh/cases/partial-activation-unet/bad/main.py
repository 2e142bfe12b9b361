import torch

from unet import SmallUNet

image = torch.randn(2, 1, 8, 8)
torch.nn.functional.l1_loss(SmallUNet()(image), image).backward()
