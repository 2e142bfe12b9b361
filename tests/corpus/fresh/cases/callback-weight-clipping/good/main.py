import torch
from torch import nn

from engine import Engine, Event

critic = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1))
pairs = [(torch.randn(8, 2) + 1, torch.randn(8, 2)) for _ in range(4)]
engine = Engine(
    critic,
    torch.optim.RMSprop(critic.parameters(), lr=5e-4),
    lambda net, real, fake: net(fake).mean() - net(real).mean(),
)


@engine.on(Event.STEP_TAKEN)
def keep_lipschitz(engine):
    with torch.no_grad():
        for weight in engine.model.parameters():
            weight.clamp_(-0.05, 0.05)


@engine.on(Event.STEP_TAKEN)
def report(engine):
    print(-engine.loss.item())


engine.run(pairs, epochs=2)
