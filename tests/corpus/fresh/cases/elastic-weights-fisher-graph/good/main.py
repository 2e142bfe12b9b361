import torch
import torch.nn.functional as F
from torch import autograd, nn


class Consolidator:
    def __init__(self, model):
        self.model = model
        self.anchors, self.fisher = {}, {}

    def remember(self, x, y):
        likelihood = -F.cross_entropy(self.model(x), y)
        names, params = zip(*self.model.named_parameters())
        slopes = autograd.grad(likelihood, params)
        for name, param, slope in zip(names, params, slopes):
            self.anchors[name] = param.detach().clone()
            self.fisher[name] = slope**2

    def penalty(self):
        total = 0
        for name, param in self.model.named_parameters():
            if name in self.fisher:
                total += (self.fisher[name] * (param - self.anchors[name]) ** 2).sum()
        return total


model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))
ewc = Consolidator(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for task in range(2):
    x, y = torch.randn(8, 4), torch.randint(2, (8,))
    for step in range(3):
        loss = F.cross_entropy(model(x), y) + 10 * ewc.penalty()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    ewc.remember(x, y)
