import torch
import torch.nn.functional as F
from torch import nn

from reservoir import Memory, Reservoir

net = nn.Sequential(nn.Flatten(), nn.Linear(16, 20), nn.ReLU(), nn.Linear(20, 4))
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
reservoir = Reservoir(capacity=20)

for task in range(2):
    for _ in range(3):
        images, labels = torch.randn(6, 4, 4), torch.randint(2, (6,)) + 2 * task
        logits = net(images)
        loss = F.cross_entropy(logits, labels)
        if reservoir:
            past = reservoir.draw(4)
            loss += 0.5 * F.mse_loss(net(past.example), past.logits)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for image, row in zip(images, logits.detach()):
            reservoir.offer(Memory(image, row))
