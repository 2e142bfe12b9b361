import torch
from torch import nn


class NextItem(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(30, 8)
        self.scorer = nn.Linear(8, 30)

    def forward(self, batch):
        scores = self.scorer(self.items(batch["history"]).mean(1))
        scores[:, 0] = -1e4
        return nn.functional.cross_entropy(scores, batch["next"])


class Popularity(nn.Module):
    def __init__(self):
        super().__init__()
        self.prior = nn.Parameter(torch.zeros(10))
        self.register_buffer("counts", torch.zeros(10))

    def forward(self, batch):
        head = batch["history"]
        head.clamp_(max=9)
        self.counts *= 0.9
        self.counts += torch.bincount(head.flatten(), minlength=10)
        return -(self.prior.log_softmax(0) * (self.counts / self.counts.sum())).sum()
