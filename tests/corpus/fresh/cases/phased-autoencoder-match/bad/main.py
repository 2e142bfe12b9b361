import enum

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


class Phase(enum.Enum):
    RECONSTRUCT = "reconstruct"
    CLASSIFY = "classify"


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(12, 16), nn.GELU())
        self.neck = nn.Linear(16, 4)

    def forward(self, x):
        return self.neck(checkpoint(self.stem, x, use_reentrant=False))


encoder, decoder, head = Encoder(), nn.Linear(4, 12), nn.Linear(4, 3)
optimizers = {
    Phase.RECONSTRUCT: torch.optim.Adam([{"params": encoder.parameters()}, {"params": decoder.parameters()}]),
    Phase.CLASSIFY: torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1),
}


def objective(phase, code, x, y):
    match phase:
        case Phase.RECONSTRUCT:
            return F.mse_loss(decoder(code), x)
        case Phase.CLASSIFY:
            return F.cross_entropy(head(code), y)
        case _:
            raise ValueError(phase)


try:
    for x, y in [(torch.randn(8, 12), torch.randint(3, (8,))) for _ in range(3)]:
        code = encoder(x)
        for phase, optimizer in optimizers.items():
            optimizer.zero_grad()
            objective(phase, code, x, y).backward(retain_graph=True)
            optimizer.step()
except KeyboardInterrupt:
    print("stopped early")
