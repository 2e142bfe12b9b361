import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.fc = nn.Linear(config["width"], config["width"])
        self.act = getattr(nn, config["activation"])()
        self.scale = config["shortcut_scale"]

    def forward(self, x):
        out = self.act(self.fc(x))
        out += self.scale * x
        return out


class Regressor(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(6, config["width"]), nn.ReLU(inplace=True))
        self.blocks = nn.Sequential(*[Block(config) for _ in range(config["depth"])])
        self.head = nn.Linear(config["width"], 1)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("offset", torch.zeros(1))

    def forward(self, x):
        prediction = self.head(self.blocks(self.stem(x)))
        prediction += self.offset
        return prediction.squeeze(-1)
