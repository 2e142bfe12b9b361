import json

import torch
from torch import nn


def pad_to(x, length):
    for _ in range(length - x.size(1)):
        x = torch.cat([x, x[:, -1:]], dim=1)
    return x


class Tagger(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.mix = nn.Linear(8, 8)
        self.gate = getattr(torch, spec["gate"])
        self.out = nn.Linear(8, 4)
        self.length = spec["length"]
        with torch.no_grad():
            self.embed.weight[0].zero_()

    def forward(self, tokens):
        hidden = self.embed(tokens)
        hidden *= 8**0.5
        gates = pad_to(self.gate(self.mix(hidden)), self.length)
        gates[:, 0] = 0
        logits = self.out(gates)
        logits[..., 3] -= 1.0
        return logits


with open("spec.json") as file:
    spec = json.load(file)
model = Tagger(spec)
optimizer = torch.optim.AdamW(model.parameters())
total = 0.0
for sentence in spec["sentences"]:
    tokens = torch.tensor([sentence])
    tokens[tokens >= 20] = 1
    tags = torch.full((1, spec["length"]), -100)
    tags[:, : len(sentence)] = tokens % 4
    loss = nn.functional.cross_entropy(model(tokens).transpose(1, 2), tags)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    total += loss.item()
