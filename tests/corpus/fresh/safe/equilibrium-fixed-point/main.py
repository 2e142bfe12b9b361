import torch
from torch import nn


class Equilibrium(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def cell(self, z, x):
        return torch.tanh(0.3 * self.mix(z) + x)

    def forward(self, x):
        z = torch.zeros_like(x)
        with torch.no_grad():
            for _ in range(10):
                z.lerp_(self.cell(z, x), 0.8)
        out = self.cell(z, x)
        start = out.detach().requires_grad_()
        again = self.cell(start, x.detach())

        def implicit(grad):
            solved = grad.clone()
            for _ in range(5):
                solved.copy_(torch.autograd.grad(again, start, solved, retain_graph=True)[0]).add_(grad)
            return solved

        if out.requires_grad:
            out.register_hook(implicit)
        return out


model = nn.Sequential(nn.Linear(3, 4), Equilibrium(4), nn.Linear(4, 1))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(5, 3)).square().mean().backward()
    optimizer.step()
