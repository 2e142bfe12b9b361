import logging

import torch
from torch import nn

from report import covered_share

log = logging.getLogger(__name__)


def dice(mask, truth):
    return 1 - (2 * (mask * truth).sum() + 1) / (mask.sum() + truth.sum() + 1)


def fit(*, steps, log_every):
    net = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1), nn.Sigmoid())
    optimizer = torch.optim.Adam(net.parameters())
    for step in range(1, steps + 1):
        scan = torch.randn(2, 1, 8, 8)
        mask = net(scan)
        loss = dice(mask, (scan > 0).float())
        if step % log_every == 0:
            log.info("step %d covers %.2f", step, covered_share(mask))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)


fit(**{"steps": 4, "log_every": 2})
