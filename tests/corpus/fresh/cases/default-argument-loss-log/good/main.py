import torch
import torch.nn.functional as F
from torch import nn


class AutoEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(6, 4), nn.Linear(2, 6)

    def losses(self, x, terms=None):
        terms = [] if terms is None else terms
        mean, log_var = self.encode(x).split(2, dim=1)
        z = torch.randn_like(mean).mul_(log_var.mul(0.5).exp_()).add_(mean)
        terms.append(F.mse_loss(self.decode(z), x))
        terms.append(mean.pow(2).add_(log_var.exp()).sub_(log_var).sub_(1).mean() / 2)
        return terms


model = AutoEncoder()
optimizer = torch.optim.Adadelta(model.parameters())
batches = iter(torch.randn(3, 5, 6))
while (batch := next(batches, None)) is not None:
    optimizer.zero_grad()
    sum(model.losses(batch)).backward()
    optimizer.step()
