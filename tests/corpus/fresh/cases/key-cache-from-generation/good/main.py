import torch

from decoder import Decoder

model = Decoder()
optimizer = torch.optim.AdamW(model.parameters())
for round_ in range(2):
    model.clear_cache()
    tokens = model.generate(4).clone()
    scores = model(tokens[:-1])
    torch.nn.functional.cross_entropy(scores, tokens[1:]).backward()
    optimizer.step()
    optimizer.zero_grad()
