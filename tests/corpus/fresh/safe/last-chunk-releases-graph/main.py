import math

import torch
import torch.nn.functional as F
from torch import nn

body = nn.Sequential(nn.Embedding(11, 4), nn.Linear(4, 4), nn.Tanh())
head = nn.Linear(4, 11)
optimizer = torch.optim.AdamW(nn.ModuleList([body, head]).parameters())


def train_step(tokens, chunk=3):
    hidden = body(tokens[:-1])
    pieces = math.ceil(len(hidden) / chunk)
    for i, start in enumerate(range(0, len(hidden), chunk)):
        last = i + 1 == pieces
        loss = F.cross_entropy(head(hidden[start : start + chunk]), tokens[1:][start : start + chunk])
        loss /= pieces
        loss.backward(retain_graph=not last)
        if last:
            optimizer.step()
            optimizer.zero_grad()


for length in (9, 4, 11):
    train_step(torch.randint(11, (length,)))
