import importlib

import torch
import yaml


def load(dotted):
    module, name = dotted.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)()


with open("tasks.yaml") as file:
    objectives = torch.nn.ModuleList(map(load, yaml.safe_load(file)["losses"]))
optimizer = torch.optim.Adagrad(objectives.parameters())
for step in range(3):
    batch = {"history": torch.randint(1, 30, (6, 5)), "next": torch.randint(1, 30, (6,))}
    total = torch.zeros(())
    for objective in objectives:
        total += objective(batch)
    optimizer.zero_grad()
    total.backward()
    for parameter in objectives.parameters():
        parameter.grad.clamp_(-1, 1)
    optimizer.step()
