import math

import numpy as np
import torch
from torch import nn


def derivative(y, x):
    return torch.autograd.grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]


class Rod:
    def __init__(self, length, points=12):
        self.net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
        self.x = (torch.rand(points, 1) * length).requires_grad_()
        self.t = torch.tensor(np.random.rand(points, 1), dtype=torch.float32, requires_grad=True)
        self.optimizer = torch.optim.Adam(self.net.parameters())

    def residual(self):
        u = self.net(torch.hstack((self.x, self.t)))
        return derivative(u, self.t) - 0.1 * derivative(derivative(u, self.x), self.x)

    def fit(self, epochs):
        for epoch in range(epochs):
            self.optimizer.zero_grad()
            loss = torch.mean(self.residual() ** 2)
            loss.backward()
            self.optimizer.step()
            print(f"{epoch}: {loss.item():.2e}")


Rod(2 * math.pi).fit(3)
