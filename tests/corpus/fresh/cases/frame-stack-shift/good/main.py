import torch
from torch import nn

from wrappers import Stacked

env = Stacked(workers=2, frames=3)
net = nn.Sequential(nn.Conv1d(3, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 3))
optimizer = torch.optim.RMSprop(net.parameters(), 7e-4)
seen = env.observe()
for update in range(2):
    loss = 0
    for step in range(5):
        out = net(seen)
        policy = torch.distributions.Normal(out[:, 0], out[:, 1].exp())
        action = policy.sample()
        seen, reward = env.step(action)
        advantage = reward - out[:, 2]
        loss = loss + advantage.pow(2) - policy.log_prob(action) * advantage.detach()
    optimizer.zero_grad()
    loss.mean().backward()
    nn.utils.clip_grad_norm_(net.parameters(), 0.5)
    optimizer.step()
