import torch
import torch.nn.functional as F
from torch import nn


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(6, 4, sparse=True)
        self.items = nn.Sequential(nn.Linear(3, 4), nn.Tanh())
        self.register_buffer("catalogue", torch.randn(9, 3))
        self.version, self._cached = 0, (-1, None)

    @property
    def item_vectors(self):
        if self._cached[0] != self.version:
            self._cached = (self.version, self.items(self.catalogue))
        return self._cached[1]

    def forward(self, users, clicked):
        scores = self.users(users) @ self.item_vectors.T
        scores[:, 0] = -1e4
        return F.cross_entropy(scores, clicked) + 0.01 * self.item_vectors.norm()


model = Towers()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    optimizer.zero_grad()
    model(torch.randint(6, (4,)), torch.randint(1, 9, (4,))).backward()
    optimizer.step()
    model.version += 1
