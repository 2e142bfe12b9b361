"""Programs that several test modules open."""

GATE = """\
import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        gate = torch.sigmoid(self.project(x))
        gate += x
        return gate
"""

THREE_FILES = {
    "model.py": """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return torch.sigmoid(self.fc(x))
""",
    "utils.py": """\
def shift(scores):
    scores -= 0.5
    return scores
""",
    "train.py": """\
import torch
from model import Net
from utils import shift

net = Net()
scores = shift(net(torch.randn(2, 4)))
scores.sum().backward()
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return [folder / name for name in files]
