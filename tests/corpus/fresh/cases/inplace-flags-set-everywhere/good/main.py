import torch
from torch import nn

PLAN = [4, "pool", 6, "drop", 6]


def features(plan, channels=3):
    for item in plan:
        if item == "pool":
            yield nn.MaxPool2d(2)
        elif item == "drop":
            yield nn.Dropout2d(0.1)
        else:
            yield from (nn.Conv2d(channels, item, 3, padding=1), nn.ReLU())
            channels = item


def save_memory(model):
    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.inplace = True
    return model


model = save_memory(nn.Sequential(*features(PLAN)))
model(torch.randn(2, 3, 4, 4)).mean().backward()
