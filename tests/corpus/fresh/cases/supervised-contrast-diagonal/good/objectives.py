import torch
import torch.nn.functional as F


def build(config):
    config = dict(config)
    return globals()[config.pop("type")](**config)


class SupervisedContrast(torch.nn.Module):
    def __init__(self, temperature=0.07):
        super().__init__()
        self.temperature = temperature

    def forward(self, z, labels):
        z = F.normalize(z, dim=1)
        logits = (z @ z.T).div_(self.temperature)
        logits.fill_diagonal_(-float("inf"))
        affinity = logits.exp()
        same = labels[:, None].eq(labels).float()
        return -torch.log((affinity * same).sum(1) / affinity.sum(1)).mean()
