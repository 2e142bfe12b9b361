import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.GroupNorm(2, 4))
head = nn.Sequential(nn.Hardswish(inplace=True), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 5))
optimizer = torch.optim.SGD([*stem.parameters(), *head.parameters()], 0.1, momentum=0.9)
for step in range(4):
    images, labels = torch.rand(4, 3, 8, 8), torch.randint(5, (4,))
    images.sub_(0.5).div_(0.25)
    order = torch.randperm(4)
    top, left = np.random.randint(4, size=2)
    early = step % 2 == 0
    if early:
        images[:, :, top : top + 4, left : left + 4] = images[order, :, top : top + 4, left : left + 4]
    h = stem(images)
    if not early:
        h[:, :, top : top + 4, left : left + 4] = h[order, :, top : top + 4, left : left + 4]
    logits = head(h)
    loss = F.cross_entropy(logits, labels)
    loss *= 0.75
    loss += 0.25 * F.cross_entropy(logits, labels[order])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    logits.detach().sigmoid_()
