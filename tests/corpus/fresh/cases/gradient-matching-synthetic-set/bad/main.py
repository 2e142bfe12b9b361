import torch
import torch.nn.functional as F
from torch import nn

synthetic = torch.randn(4, 5, requires_grad=True)
labels = torch.arange(4) % 2
data_opt = torch.optim.SGD([synthetic], lr=0.1, momentum=0.5)

for trial in range(2):
    net = nn.Sequential(nn.Linear(5, 6), nn.Sigmoid(), nn.Linear(6, 2))
    params = list(net.parameters())
    net_opt = torch.optim.SGD(params, lr=0.01)
    data_opt.zero_grad()
    mismatch = torch.tensor(0.0)
    for inner in range(3):
        real = torch.autograd.grad(F.cross_entropy(net(torch.randn(4, 5)), labels), params)
        made = torch.autograd.grad(F.cross_entropy(net(synthetic), labels), params, create_graph=True)
        for a, b in zip(real, made):
            mismatch += 1 - F.cosine_similarity(a.flatten(), b.flatten(), dim=0)
        net_opt.zero_grad()
        F.cross_entropy(net(synthetic.detach()), labels).backward()
        net_opt.step()
    mismatch.backward()
    data_opt.step()
