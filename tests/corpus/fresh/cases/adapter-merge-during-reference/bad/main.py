import torch
import torch.nn.functional as F

from lowrank import Linear

model = torch.nn.Sequential(torch.nn.Embedding(9, 6), Linear(6, 6), torch.nn.GELU(), torch.nn.Dropout(0.2), Linear(6, 9))
optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)


@torch.no_grad()
def steady(tokens):
    model.eval()
    probabilities = model(tokens).softmax(-1)
    model.train()
    return probabilities


for tokens in torch.randint(9, (2, 5)):
    scores = model(tokens).log_softmax(-1)
    goal = steady(tokens)
    F.kl_div(scores, goal, reduction="batchmean").backward()
    optimizer.step()
    optimizer.zero_grad()
