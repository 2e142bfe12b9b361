import torch
from torch import nn

trunk = nn.Linear(4, 6)
heads = nn.ModuleDict({"depth": nn.Linear(6, 1), "normals": nn.Linear(6, 3)})
weights = nn.Parameter(torch.ones(len(heads)))
net_opt = torch.optim.Adam([{"params": trunk.parameters()}, {"params": heads.parameters(), "lr": 1e-2}])
weight_opt = torch.optim.Adam([weights], lr=0.02)

for step in range(3):
    shared = torch.tanh(trunk(torch.randn(5, 4)))
    losses = torch.stack([head(shared).pow(2).mean() for head in heads.values()])
    total = torch.dot(weights, losses)
    sizes = torch.stack([torch.autograd.grad(loss, trunk.weight, retain_graph=True)[0].norm() for loss in losses])
    pulls = weights * sizes
    balance = (pulls - pulls.mean().detach()).abs().sum()
    net_opt.zero_grad()
    total.backward()
    (weights.grad,) = torch.autograd.grad(balance, weights)
    weight_opt.step()
    net_opt.step()
    weights.data = weights.data * len(heads) / weights.data.sum()
