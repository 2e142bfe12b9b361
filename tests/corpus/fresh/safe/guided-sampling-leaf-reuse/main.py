import torch
from torch import nn

denoiser = nn.Sequential(nn.Linear(2, 8), nn.SiLU(), nn.Linear(8, 2)).eval()
classifier = nn.Sequential(nn.Linear(2, 8), nn.Softplus(), nn.Linear(8, 3), nn.LogSoftmax(-1)).eval()


def guidance(x, wanted):
    with torch.enable_grad():
        x.requires_grad_(True)
        (slope,) = torch.autograd.grad(classifier(x)[:, wanted].sum(), x)
    x.requires_grad_(False)
    return slope


x = torch.randn(4, 2)
for sigma in torch.linspace(1, 0.1, 5).tolist():
    with torch.no_grad():
        noise = denoiser(x)
        noise -= sigma * guidance(x, 1)
    x -= 0.1 * noise
    torch.clamp(x, -3, 3, out=x)
print(x)
