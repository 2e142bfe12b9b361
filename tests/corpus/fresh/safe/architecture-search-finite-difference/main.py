import torch
import torch.nn.functional as F
from torch import nn


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(4, 4)
        self.options = nn.ModuleList([nn.Identity(), nn.Sequential(nn.Linear(4, 4), nn.ReLU(True)), nn.Softsign()])

    def forward(self, x, alphas):
        x, out = self.stem(x), None
        for share, option in zip(alphas.softmax(0), self.options):
            if out is None:
                out = share * option(x)
            else:
                out += share * option(x)
        return out


model, alphas = Mixed(), torch.zeros(3, requires_grad=True)
inner, outer = torch.optim.SGD(model.parameters(), 0.1), torch.optim.Adam([alphas])


def loss_on(batch):
    return F.mse_loss(model(batch, alphas), batch.flip(1))


def nudge(direction, size):
    with torch.no_grad():
        for p, d in zip(model.parameters(), direction):
            p += size * d


for train, held in torch.randn(3, 2, 5, 4):
    slope, *direction = torch.autograd.grad(loss_on(held), [alphas, *model.parameters()])
    sides = []
    for size in (0.01, -0.02):
        nudge(direction, size)
        sides += torch.autograd.grad(loss_on(train), alphas)
    nudge(direction, 0.01)
    alphas.grad = slope.sub_(sides[0] - sides[1], alpha=5)
    loss = loss_on(train)
    inner.zero_grad()
    loss.backward(inputs=list(model.parameters()))
    outer.step()
    inner.step()
