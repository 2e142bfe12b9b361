import torch

from lab.models import Tiny
from lab.steering import Steering

model = Tiny().eval().requires_grad_(False)
steerings = [Steering(f"blocks.{i}.act", 4) for i in (0, 1)]
optimizer = torch.optim.Adam([s.vector for s in steerings])
with steerings[0].on(model), steerings[1].on(model):
    loss = -model(torch.randint(7, (2, 3)))[:, -1].log_softmax(-1)[:, 2].mean()
loss.backward()
optimizer.step()
