import torch
from torch import nn


class TreeEncoder(nn.Module):
    def __init__(self, words=10, width=6):
        super().__init__()
        self.leaf, self.compose = nn.Embedding(words, width), nn.Linear(width, width)

    def forward(self, tree):
        if isinstance(tree, int):
            return torch.tanh(self.leaf.weight[tree])
        total, *others = [self(child) for child in tree]
        for other in others:
            total = total + other
        return torch.tanh(self.compose(total))
