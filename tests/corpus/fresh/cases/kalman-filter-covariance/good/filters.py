import torch
from torch import nn
from torch.distributions import MultivariateNormal


class Kalman(nn.Module):
    def __init__(self, states, sensors):
        super().__init__()
        self.A = nn.Parameter(torch.eye(states))
        self.H = nn.Parameter(torch.randn(sensors, states))
        self.log_noise = nn.Parameter(torch.zeros(sensors))

    def predict(self, mean, P):
        P = self.A @ P @ self.A.mT
        P.diagonal().add_(0.1)
        return self.A @ mean, P

    def correct(self, mean, P, reading):
        cross = self.H @ P
        S = cross @ self.H.mT + torch.diag_embed(self.log_noise.exp())
        root = torch.linalg.cholesky(S)
        fit = MultivariateNormal(self.H @ mean, scale_tril=root).log_prob(reading)
        gain = torch.cholesky_solve(cross, root).mT
        P = P - gain @ cross
        return mean + gain @ (reading - self.H @ mean), P, fit

    def forward(self, readings):
        belief, total = (torch.zeros(len(self.A)), torch.eye(len(self.A))), 0.0
        for reading in readings:
            *belief, fit = self.correct(*self.predict(*belief), reading)
            total -= fit
        return total
