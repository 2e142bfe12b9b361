import torch

from dynamics import Fluid, State

fluid = Fluid(box=4.0)
state = State(torch.rand(5, 2) * 4, torch.randn(5, 2))
energies = []
for _ in range(3):
    state, energy = fluid(state)
    energies.append(energy)
(sum(energies) + state.velocity.square().sum()).backward()
