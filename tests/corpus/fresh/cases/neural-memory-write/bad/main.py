import torch

from machine import Machine

machine = Machine(width=4, slots=5)
sequence = torch.rand(4, 2, 4).round()
machine.begin(2)
echo = torch.stack([machine(item) for item in sequence])
torch.nn.functional.binary_cross_entropy(echo, sequence).backward()
