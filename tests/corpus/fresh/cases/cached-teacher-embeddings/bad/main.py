import functools

import torch
import torch.nn.functional as F
from torch import nn

teacher = nn.EmbeddingBag(40, 8).requires_grad_(False)
student = nn.Linear(10, 8)
PROMPTS = {"birds": [[1, 2], [3, 4], [5, 6]], "cars": [[7, 8], [9, 10], [11, 12]]}


@functools.lru_cache(maxsize=None)
@torch.inference_mode()
def class_vectors(topic):
    return F.normalize(teacher(torch.tensor(PROMPTS[topic])), dim=-1)


optimizer = torch.optim.NAdam(student.parameters())
for topic in list(PROMPTS) * 2:
    logits = F.linear(student(torch.randn(6, 10)), class_vectors(topic))
    optimizer.zero_grad()
    F.cross_entropy(logits, torch.randint(3, (6,))).backward()
    optimizer.step()
