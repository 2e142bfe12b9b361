import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Sage(nn.Module):
    def __init__(self, inner, outer):
        super().__init__()
        self.own, self.near = nn.Linear(inner, outer), nn.Linear(inner, outer)

    def forward(self, x, edges):
        source, target = edges
        pooled = torch.zeros_like(x).index_add_(0, target, x.index_select(0, source))
        pooled /= torch.bincount(target, minlength=len(x)).clamp_(min=1).unsqueeze(1)
        return F.relu_(self.own(x) + self.near(pooled))


def train(model, x, edges, optimizer):
    model.train()
    total = 0
    for chosen in DataLoader(range(edges.size(1)), batch_size=4, shuffle=True):
        optimizer.zero_grad()
        h = model(x, edges)
        a, b = edges[:, chosen]
        loss = F.softplus(-(h[a] * h[b]).sum(-1)).mean()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(chosen)
    return total


model = Sage(3, 4)
print(train(model, torch.randn(7, 3), torch.randint(7, (2, 12)), torch.optim.Adam(model.parameters())))
