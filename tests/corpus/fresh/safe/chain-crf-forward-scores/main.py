import torch
from torch import nn


class Chain(nn.Module):
    def __init__(self, tags):
        super().__init__()
        self.moves = nn.Parameter(torch.randn(tags, tags))
        self.moves.data[:, 0] = -1e4

    def forward(self, emissions, tags, mask):
        gold = emissions[0].gather(1, tags[0, :, None]).squeeze(1)
        alpha = emissions[0].clone()
        for t in range(1, len(emissions)):
            gold += self.moves[tags[t - 1], tags[t]] * mask[t]
            gold += emissions[t].gather(1, tags[t, :, None]).squeeze(1) * mask[t]
            ahead = torch.logsumexp(alpha.unsqueeze(2) + self.moves, dim=1) + emissions[t]
            alpha[mask[t]] = ahead[mask[t]]
        gold -= alpha.logsumexp(1)
        return gold.neg_().mean()


reader, chain = nn.GRU(3, 2, bidirectional=True), Chain(4)
mask = torch.arange(5)[:, None] < torch.tensor([5, 3])
chain(reader(torch.randn(5, 2, 3))[0], torch.randint(1, 4, (5, 2)), mask).backward()
