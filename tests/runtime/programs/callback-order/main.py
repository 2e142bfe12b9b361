from types import SimpleNamespace

import torch
import yaml
from torch import nn

import callbacks


class Clusterer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(7, 16)
        self.prototypes = nn.Linear(16, 5, bias=False)

    def forward(self, x):
        scores = self.prototypes(nn.functional.normalize(self.project(x), dim=1))
        scores /= 0.1
        return scores


def fire(event, run):
    for name in config["callbacks"][event]:
        vars(callbacks)[name](run)


with open("run.yaml") as file:
    config = yaml.safe_load(file)
run = SimpleNamespace(model=Clusterer(), smoothed=torch.zeros(()))
optimizer = torch.optim.SGD(run.model.parameters(), lr=0.1)
for step in range(3):
    run.batch = torch.randn(9, 7)
    fire("before_forward", run)
    scores = run.model(run.batch)
    run.loss = nn.functional.cross_entropy(scores, scores.argmax(1))
    fire("after_forward", run)
    optimizer.zero_grad()
    run.loss.backward()
    fire("after_backward", run)
    optimizer.step()
