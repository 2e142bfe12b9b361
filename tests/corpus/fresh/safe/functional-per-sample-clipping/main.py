import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, vmap

model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2))


def sample_loss(weights, x, y):
    return F.cross_entropy(functional_call(model, weights, (x[None],)), y[None])


for _ in range(3):
    x, y = torch.randn(6, 4), torch.randint(2, (6,))
    weights = {name: p.detach() for name, p in model.named_parameters()}
    slopes = vmap(grad(sample_loss), in_dims=(None, 0, 0))(weights, x, y)
    sizes = torch.cat([g.flatten(1) for g in slopes.values()], 1).norm(dim=1)
    factor = sizes.reciprocal_().clamp_(max=1)
    for name, g in slopes.items():
        summed = torch.tensordot(factor, g, dims=1)
        summed += torch.normal(0, 0.1, summed.shape)
        weights[name].sub_(summed, alpha=0.01)
    print(F.cross_entropy(model(x), y).item())
