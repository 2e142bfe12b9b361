import numpy as np
import torch


class Fields(torch.nn.Module):
    def __init__(self, sizes, width):
        super().__init__()
        self.table = torch.nn.EmbeddingBag(2 * sum(sizes), width, mode="sum")
        self.offsets = np.array((0, *np.cumsum(sizes)[:-1]), dtype=np.int64)

    def forward(self, ids):
        ids += ids.new_tensor(self.offsets).unsqueeze(0)
        return self.table(ids)


class FactorisationMachine(torch.nn.Module):
    def __init__(self, sizes, width=4):
        super().__init__()
        self.first = Fields(sizes, 1)
        self.second = Fields(sizes, width)

    def forward(self, ids):
        return self.first(ids).squeeze(1) + 0.5 * self.second(ids).square().sum(1)
