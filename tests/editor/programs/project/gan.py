import torch
from torch import nn

generator = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 2))
discriminator = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
g_optimizer = torch.optim.Adam(generator.parameters())
d_optimizer = torch.optim.Adam(discriminator.parameters())

for real in torch.randn(100, 32, 2):
    fake_score = discriminator(generator(torch.randn(32, 16)))
    d_loss = fake_score.mean() - discriminator(real).mean()
    d_optimizer.zero_grad()
    d_loss.backward(retain_graph=True)
    d_optimizer.step()

    g_loss = -fake_score.mean()
    g_optimizer.zero_grad()
    g_loss.backward()
    g_optimizer.step()
