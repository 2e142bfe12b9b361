"""A small project with two bugs: one in model.py, and one in this loop."""

import torch
from model import Forecaster

model = Forecaster()
optimizer = torch.optim.Adam(model.parameters())
wave = torch.linspace(0, 20, 201).sin().view(1, -1, 1)

state = None
for start in range(0, 200, 20):
    guess, state = model(wave[:, start : start + 20], state)
    loss = torch.nn.functional.mse_loss(guess, wave[:, start + 1 : start + 21])
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
