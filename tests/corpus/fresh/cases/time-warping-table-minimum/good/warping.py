from itertools import product

import torch


class WarpLoss(torch.nn.Module):
    def forward(self, a, b):
        cost = torch.cdist(a, b)
        batch, n, m = cost.shape
        table = cost.new_full((batch, n + 1, m + 1), 1e6)
        table[:, 0, 0] = 0
        for i, j in product(range(n), range(m)):
            best = torch.stack([table[:, i, j], table[:, i + 1, j], table[:, i, j + 1]]).min(0).values
            table[:, i + 1, j + 1] = cost[:, i, j] + best
        return table[:, -1, -1].mean()
