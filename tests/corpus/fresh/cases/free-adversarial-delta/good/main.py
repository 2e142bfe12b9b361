import torch
import torch.nn.functional as F
from torch import nn

embed = nn.Embedding(10, 4)
classify = nn.Sequential(nn.Conv1d(5, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(9, 2))
optimizer = torch.optim.AdamW(list(embed.parameters()) + list(classify.parameters()))


def ascend(delta, rate=0.1, radius=0.3):
    with torch.no_grad():
        delta.add_(delta.grad.sign(), alpha=rate).clamp_(-radius, radius)
    delta.grad = None


for tokens, labels in zip(torch.randint(10, (2, 6, 5)), torch.randint(2, (2, 6))):
    delta = torch.empty(6, 5, 4).uniform_(-0.1, 0.1).requires_grad_()
    optimizer.zero_grad()
    for _ in range(3):
        vectors = embed(tokens)
        scores = classify(vectors + vectors * delta)
        F.cross_entropy(scores, labels).backward(retain_graph=True)
        F.mse_loss(scores, classify(vectors).detach()).backward()
        ascend(delta)
    optimizer.step()
