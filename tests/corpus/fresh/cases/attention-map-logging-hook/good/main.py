import torch
from torch import nn

from inspection import MapRecorder


class AttentionPool(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, 1), nn.Softmax(dim=1))
        self.classify = nn.Linear(width, 2)

    def forward(self, bag):
        return self.classify((self.score(bag) * bag).sum(1))


model = AttentionPool(6)
with MapRecorder(model, nn.Softmax) as recorder:
    loss = nn.functional.cross_entropy(model(torch.randn(3, 5, 6)), torch.tensor([0, 1, 1]))
loss.backward()
print(len(recorder.maps))
