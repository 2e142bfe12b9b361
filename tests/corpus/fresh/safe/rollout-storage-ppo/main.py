"""Rollout storage is filled in place without gradients, and the policy is evaluated again for each update."""

import torch
from torch import nn
from torch.distributions import Normal

STEPS = 6
actor, critic = nn.Linear(3, 2), nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
log_std = nn.Parameter(torch.zeros(2))
optimizer = torch.optim.Adam([log_std, *actor.parameters(), *critic.parameters()])
seen, actions, old_log_probs = torch.zeros(STEPS, 3), torch.zeros(STEPS, 2), torch.zeros(STEPS)

for _ in range(2):
    for t in range(STEPS):
        seen[t] = torch.randn(3)
        policy = Normal(actor(seen[t]), log_std.exp())
        actions[t] = policy.sample()
        old_log_probs[t] = policy.log_prob(actions[t]).sum().detach()
    returns = -actions.square().sum(1)
    for t in reversed(range(STEPS - 1)):
        returns[t] += 0.9 * returns[t + 1]
    for _ in range(2):
        values = critic(seen).squeeze(1)
        advantages = returns - values.detach()
        advantages -= advantages.mean()
        advantages /= advantages.std() + 1e-8
        ratio = (Normal(actor(seen), log_std.exp()).log_prob(actions).sum(1) - old_log_probs).exp()
        loss = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        loss += (values - returns).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        log_std.data.clamp_(-2, 1)
