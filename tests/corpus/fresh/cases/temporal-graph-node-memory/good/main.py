import torch
import torch.nn.functional as F

from memory import NodeMemory

memory = NodeMemory(nodes=6, width=4)
scorer = torch.nn.Bilinear(4, 4, 1)
optimizer = torch.optim.Adam(set(memory.parameters()) | set(scorer.parameters()))
for epoch in range(2):
    memory.reset()
    for events in torch.randint(6, (3, 2, 4)):
        sender, receiver = events
        optimizer.zero_grad()
        memory.observe(sender, receiver)
        score = scorer(memory(sender), memory(receiver))
        F.binary_cross_entropy_with_logits(score, torch.ones_like(score)).backward()
        optimizer.step()
        memory.cut()
