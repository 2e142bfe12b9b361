import torch
from torch import nn


def canonical(pose):
    pose = pose.clone()
    pose[3:] *= pose[3].detach().sign()
    return pose


class PoseHead(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.regress = nn.Sequential(nn.Linear(width, 8), nn.PReLU(), nn.Linear(8, 7))

    def forward(self, features):
        return torch.stack([canonical(pose) for pose in self.regress(features)])
