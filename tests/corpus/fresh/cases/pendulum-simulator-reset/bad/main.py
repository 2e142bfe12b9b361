import torch
from torch import nn

from simulation.pendulum import Pendulum

world = Pendulum(count=5)
policy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)

for episode in range(3):
    seen, total, done = world.reset(), 0, False
    while not done:
        seen, cost, done = world.step(policy(seen).squeeze(-1))
        total += cost
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
