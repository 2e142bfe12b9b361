import torch
import torch.nn.functional as F

from engine import Engine, Event

encoder = torch.nn.Linear(5, 4)
prototypes = F.normalize(torch.randn(3, 4))


def forward(state):
    x, y = state.batch
    state.features = encoder(x)
    return F.cross_entropy(state.features.mm(prototypes.t()), y)


engine = Engine(forward, torch.optim.SGD(encoder.parameters(), 0.1))


@engine.on(Event.AFTER_FORWARD)
def move_prototypes(state):
    prototypes.index_add_(0, state.batch[1], state.features.detach(), alpha=0.01)


engine.run([(torch.randn(6, 5), torch.randint(3, (6,))) for _ in range(3)])
