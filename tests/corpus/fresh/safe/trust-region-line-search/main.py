import torch
from torch import nn
from torch.distributions import Categorical, kl_divergence
from torch.nn.utils import parameters_to_vector, vector_to_parameters

policy = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))


def flat_grad(y, **options):
    return torch.cat([g.reshape(-1) for g in torch.autograd.grad(y, policy.parameters(), **options)])


for _ in range(2):
    states, actions, advantages = torch.randn(8, 3), torch.randint(2, (8,)), torch.randn(8)
    advantages -= advantages.mean()
    now = Categorical(logits=policy(states))
    old = Categorical(logits=now.logits.detach())
    gain = ((now.log_prob(actions) - old.log_prob(actions)).exp() * advantages).mean()
    residual = flat_grad(gain, retain_graph=True)
    slope = flat_grad(kl_divergence(old, now).mean(), create_graph=True)
    step, direction = torch.zeros_like(residual), residual.clone()
    for _ in range(4):
        curved = flat_grad(slope @ direction, retain_graph=True) + 0.1 * direction
        size = residual.dot(residual)
        rate = size / direction.dot(curved)
        step += rate * direction
        residual -= rate * curved
        direction.mul_(residual.dot(residual) / size).add_(residual)
    start = parameters_to_vector(policy.parameters()).detach()
    for shrink in (1.0, 0.5, 0.25):
        vector_to_parameters(start + shrink * step, policy.parameters())
        if kl_divergence(old, Categorical(logits=policy(states))).mean() < 0.01:
            break
