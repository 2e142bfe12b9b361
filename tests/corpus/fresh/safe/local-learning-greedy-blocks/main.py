import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, inner, outer):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inner, outer), nn.ReLU(inplace=True))
        self.probe = nn.Linear(outer, 3)
        self.optimizer = torch.optim.SGD(self.parameters(), 0.1)

    def forward(self, x, y):
        h = self.body(x)
        if self.training:
            loss = F.cross_entropy(self.probe(h), y)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            h.detach_()
        return F.dropout(h, 0.1, self.training, inplace=True)


blocks = nn.ModuleList(Block(a, b) for a, b in [(4, 6), (6, 6), (6, 5)])
for _ in range(3):
    h, y = torch.randn(8, 4), torch.randint(3, (8,))
    for block in blocks:
        h = block(h, y)
