import functools

import torch
from torch import nn


def finite(fill=0.0):
    def decorate(method):
        @functools.wraps(method)
        def wrapper(*args, **kwargs):
            results = method(*args, **kwargs)
            return {k: v.nan_to_num(fill) if torch.is_tensor(v) else v for k, v in results.items()}

        return wrapper

    return decorate


class BagClassifier(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score, self.out = nn.Linear(width, 1), nn.Linear(width, 2)

    @finite()
    def attend(self, bags, present):
        logits = self.score(bags).squeeze(-1).masked_fill_(present.logical_not(), -torch.inf)
        return {"weights": logits.softmax(-1), "size": bags.size(1)}

    def forward(self, bags, present):
        return self.out(torch.einsum("bn,bnd->bd", self.attend(bags, present)["weights"], bags))
