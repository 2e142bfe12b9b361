"""Gradient caching: embeddings become leaves, and each chunk is encoded again for its share of the gradient."""

import torch
import torch.nn.functional as F
from torch import nn

encoder = nn.Sequential(nn.Linear(6, 8), nn.ReLU(inplace=True), nn.Linear(8, 4))
optimizer = torch.optim.AdamW(encoder.parameters(), fused=True)

for _ in range(2):
    chunks = torch.randn(8, 6).split(4)
    cache = torch.empty(8, 4)
    with torch.no_grad():
        for i, chunk in enumerate(chunks):
            cache[4 * i : 4 * i + 4] = encoder(chunk)
    cache.requires_grad_()
    similarity = cache @ cache.T
    similarity.fill_diagonal_(-1e4)
    similarity /= 0.1
    F.cross_entropy(similarity, torch.arange(8) ^ 1).backward()
    optimizer.zero_grad()
    for chunk, gradient in zip(chunks, cache.grad.split(4)):
        encoder(chunk).backward(gradient)
    optimizer.step()
