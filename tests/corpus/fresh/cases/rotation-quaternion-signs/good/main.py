import torch

from pose import PoseHead

poses = PoseHead(5)(torch.randn(4, 5))
torch.cdist(poses, torch.randn(3, 7)).amin(1).mean().backward()
