import torch
import torch.nn.functional as F
from torch import nn

generator = nn.Sequential(nn.Linear(3, 6), nn.LeakyReLU(0.2, True), nn.Linear(6, 2))
critic = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(2, 6)), nn.LeakyReLU(0.2, True), nn.Linear(6, 1))
optimizers = [torch.optim.Adam(net.parameters()) for net in (generator, critic)]
mean_path = 0


def apply(optimizer, loss):
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    for group in optimizer.param_groups:
        for p in group["params"]:
            if p.grad is not None:
                torch.nan_to_num(p.grad, out=p.grad)
    optimizer.step()


for step in range(4):
    real, code = torch.randn(5, 2), torch.randn(5, 3, requires_grad=True)
    fake = generator(code)
    regularise = step % 2 == 0
    real.requires_grad = regularise
    verdict = critic(real)
    loss = F.softplus(-verdict).mean() + F.softplus(critic(fake.detach())).mean()
    if regularise:
        loss += torch.autograd.grad(verdict.sum(), real, create_graph=True)[0].square().mean()
    apply(optimizers[1], loss)
    loss = F.softplus(-critic(fake)).mean()
    if regularise:
        path = torch.autograd.grad((fake * torch.randn_like(fake)).sum(), code, create_graph=True)[0].norm(dim=1)
        mean_path = mean_path + 0.01 * (path.mean() - mean_path)
        loss += (path - mean_path).square().mean()
        mean_path = mean_path.detach()
    apply(optimizers[0], loss)
