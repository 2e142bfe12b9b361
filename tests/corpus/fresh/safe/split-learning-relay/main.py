import torch
import torch.nn.functional as F
from torch import nn


class Party:
    def __init__(self, *layers):
        self.net = nn.Sequential(*layers)
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)

    def send(self, received):
        self.received = received
        self.kept = self.net(received)
        return self.kept.detach().clone().requires_grad_()

    def learn(self, grad):
        self.optimizer.zero_grad()
        self.kept.backward(grad.clamp_(-1, 1))
        self.optimizer.step()
        return self.received.grad


parties = [Party(nn.Linear(4, 6), nn.ReLU()), Party(nn.Linear(6, 6), nn.Tanh()), Party(nn.Linear(6, 2))]
for _ in range(3):
    message = torch.randn(5, 4)
    for party in parties:
        message = party.send(message)
        message.data.add_(torch.randn_like(message), alpha=0.01)
    F.cross_entropy(message, torch.randint(2, (5,))).backward()
    grad = message.grad
    for party in reversed(parties):
        grad = party.learn(grad)
