import torch
import yaml

from attention import Attention

with open("pipeline.yaml") as file:
    layer = Attention(yaml.safe_load(file))
optimizer = torch.optim.Adam(layer.parameters())
history = torch.zeros(3)
for step in range(3):
    series = torch.randn(2, 6, 12).cumsum_(1)
    loss = (layer(series[:, :-1]) - series[:, 1:]).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history[step] = loss.item()
