import torch
import yaml
from torch import nn

import layers


def build(entry):
    name = entry.pop("type")
    kind = getattr(layers, name, None) or getattr(nn, name)
    return kind(**entry)


with open("network.yaml") as file:
    net = nn.Sequential(*[build(entry) for entry in yaml.safe_load(file)])
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
confusion = torch.zeros(3, 3, dtype=torch.long)
for step in range(4):
    signal, label = torch.randn(5, 2, 10), torch.randint(3, (5,))
    signal.clamp_(-3, 3)
    logits = net(signal)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, label).backward()
    optimizer.step()
    for wanted, got in zip(label, logits.argmax(1)):
        confusion[wanted, got] += 1
