import torch.nn.functional as F
from torch import nn


class Dice(nn.Module):
    def __init__(self, classes, ignore=None):
        super().__init__()
        self.classes, self.ignore = classes, ignore

    def forward(self, logits, labels):
        probs = logits.softmax(1).movedim(1, -1)
        if self.ignore is not None:
            valid = labels != self.ignore
            labels[~valid] = 0
            probs = probs * valid[..., None]
        hot = F.one_hot(labels, self.classes).type_as(probs)
        return 1 - 2 * (probs * hot).sum() / (probs.sum() + hot.sum())


class Compound(nn.Module):
    def __init__(self, classes, ignore):
        super().__init__()
        self.terms = nn.ModuleList([nn.CrossEntropyLoss(ignore_index=ignore), Dice(classes, ignore)])

    def forward(self, logits, labels):
        return sum(term(logits, labels) for term in self.terms)
