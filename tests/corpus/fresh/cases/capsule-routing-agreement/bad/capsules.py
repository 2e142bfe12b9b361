import torch
from torch import nn


class Routing(nn.Module):
    def __init__(self, lower, upper, width, rounds=3):
        super().__init__()
        self.votes = nn.Parameter(0.1 * torch.randn(lower, upper, width, width))
        self.rounds = rounds

    def squash(self, s):
        length = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
        length += 1e-8
        return s * length / (1 + length**2)

    def forward(self, u):
        votes = torch.einsum("bli,luij->bluj", u, self.votes)
        logits = votes.new_zeros(votes.shape[:3])
        for r in range(self.rounds):
            v = self.squash((logits.softmax(2).unsqueeze(-1) * votes).sum(1))
            if r != self.rounds - 1:
                logits += (votes * v.unsqueeze(1)).sum(-1)
        return v.norm(dim=-1)
