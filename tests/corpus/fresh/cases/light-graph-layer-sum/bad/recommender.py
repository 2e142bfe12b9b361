import torch
from torch import nn


class Propagator(nn.Module):
    def __init__(self, users, items, links, hops=2):
        super().__init__()
        self.counts, self.links, self.hops = [users, items], links, hops
        self.table = nn.Embedding(users + items, 4)
        nn.init.xavier_uniform_(self.table.weight)

    def forward(self):
        current = self.table.weight
        total = current
        for _ in range(self.hops):
            current = torch.sparse.mm(self.links, current)
            total += current
        return torch.split(total / (self.hops + 1), self.counts)
