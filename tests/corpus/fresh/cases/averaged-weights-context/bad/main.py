import torch
import torch.nn.functional as F
from torch import nn

from averaging import WeightAverage


def train(steps=5):
    student = nn.Sequential(nn.Linear(6, 24), nn.SiLU(), nn.Linear(24, 3))
    average = WeightAverage(student)
    optimizer = torch.optim.AdamW(student.parameters(), lr=1e-2)
    for _ in range(steps):
        labelled, labels, unlabelled = torch.randn(8, 6), torch.randint(3, (8,)), torch.randn(16, 6)
        loss = F.cross_entropy(student(labelled), labels)
        with average.applied() as teacher:
            guesses = teacher(unlabelled).argmax(1)
        loss = loss + 0.5 * F.cross_entropy(student(unlabelled + 0.1 * torch.randn(16, 6)), guesses)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        average.update()


train()
