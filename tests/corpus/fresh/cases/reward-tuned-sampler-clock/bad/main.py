import torch
from torch import nn


class Denoiser(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.time = nn.Embedding(steps, 8)
        self.inlet = nn.Linear(2, 8)
        self.outlet = nn.Sequential(nn.Mish(), nn.Linear(8, 2))

    def forward(self, x, t):
        return self.outlet(self.inlet(x) + self.time(t))


def sample(model, betas, count):
    kept = torch.cumprod(1 - betas, 0)
    x = torch.randn(count, 2)
    t = torch.empty(count, dtype=torch.long)
    for i in reversed(range(len(betas))):
        t.fill_(i)
        x = (x - betas[i] / (1 - kept[i]).sqrt() * model(x, t)) / (1 - betas[i]).sqrt()
        if i > 0:
            x += betas[i].sqrt() * torch.randn_like(x)
    return x


def main():
    betas = torch.linspace(0.01, 0.2, 5)
    model = Denoiser(len(betas))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        reward = -(sample(model, betas, 4) - 1).square().sum(-1)
        (-reward.mean()).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)


if __name__ == "__main__":
    main()
