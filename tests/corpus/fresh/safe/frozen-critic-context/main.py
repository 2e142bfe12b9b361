"""Each player is frozen by a context manager while the other trains."""

from contextlib import ExitStack, contextmanager

import torch
from torch import nn


@contextmanager
def frozen(module):
    module.requires_grad_(False)
    try:
        yield
    finally:
        module.requires_grad_(True)


generator = nn.Sequential(nn.Linear(2, 8), nn.ReLU(True), nn.Linear(8, 2))
critic = nn.Sequential(nn.Linear(2, 8), nn.LeakyReLU(0.2, True), nn.Linear(8, 1))
generator_opt, critic_opt = (torch.optim.Adam(net.parameters()) for net in (generator, critic))

for _ in range(3):
    with ExitStack() as stack:
        stack.enter_context(frozen(generator))
        fake = generator(torch.randn(6, 2))
    with frozen(critic):
        generator_opt.zero_grad()
        (-critic(generator(torch.randn(6, 2))).mean()).backward()
        generator_opt.step()
    critic_opt.zero_grad()
    (critic(fake).mean() - critic(torch.randn(6, 2) + 2).mean()).backward()
    critic_opt.step()
