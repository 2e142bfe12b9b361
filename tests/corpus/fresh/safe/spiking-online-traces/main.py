import torch
from torch import nn


class Neuron(nn.Module):
    def __init__(self):
        super().__init__()
        self.voltage = None

    def forward(self, current):
        if self.voltage is None:
            self.voltage = torch.zeros_like(current)
        self.voltage *= 0.9
        self.voltage += current
        soft = torch.sigmoid(4 * (self.voltage - 1))
        spikes = (soft > 0.5).float() + soft - soft.detach()
        self.voltage -= spikes.detach()
        return spikes


def cut(module):
    if getattr(module, "voltage", None) is not None:
        module.voltage = module.voltage.detach()


net = nn.Sequential(nn.Linear(4, 6), Neuron(), nn.Linear(6, 2), Neuron())
optimizer = torch.optim.Adamax(net.parameters())
for sample in torch.rand(2, 6, 3, 4):
    for layer in net.modules():
        if isinstance(layer, Neuron):
            layer.voltage = None
    loss = 0
    for t, frame in enumerate(sample, 1):
        loss += (net(frame) - 0.5).square().mean()
        if t % 3 == 0:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            net.apply(cut)
            loss = 0
