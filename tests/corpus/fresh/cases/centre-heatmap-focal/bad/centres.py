import torch.nn as nn
import torch.nn.functional as F


def squash(scores, eps=1e-4):
    return scores.sigmoid_().clamp_(eps, 1 - eps)


class Heads(nn.Module):
    def __init__(self, width, outputs):
        super(Heads, self).__init__()
        self.outputs = outputs
        for name in sorted(outputs):
            branch = nn.Sequential(nn.Conv2d(width, 8, 3, padding=1), nn.ReLU(True), nn.Conv2d(8, outputs[name], 1))
            if "heat" in name:
                branch[-1].bias.data.fill_(-2.0)
            self.__setattr__(name, branch)

    def forward(self, features):
        return {name: self.__getattr__(name)(features) for name in self.outputs}


class CentreLoss(nn.Module):
    def forward(self, maps, truth):
        heat = squash(maps["heat"])
        peak = truth["heat"].eq(1).float()
        hits = heat.log() * (1 - heat).pow(2) * peak
        rest = (1 - heat).log() * heat.pow(2) * (1 - truth["heat"]).pow(4)
        parts = dict(heat=-(hits + rest).sum() / peak.sum().clamp(min=1), size=F.l1_loss(maps["size"], truth["size"]))
        return parts["heat"] + 0.1 * parts["size"], parts
