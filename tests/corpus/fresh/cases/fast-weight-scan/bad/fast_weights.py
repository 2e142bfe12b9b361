import torch
from torch import nn


class FastWeights(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, x):
        q, k, v = self.qkv(x).transpose(0, 1).chunk(3, -1)
        state = x.new_zeros(x.size(0), x.size(2), x.size(2))
        reads = []
        for query, key, value in zip(q, k, v):
            torch.addcmul(state, value[:, :, None], key[:, None], out=state)
            reads.append((state @ query[..., None]).squeeze(-1))
        return torch.stack(reads, 1)
