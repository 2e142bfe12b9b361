import itertools

import torch
from torch import nn

from sign_momentum import SignMomentum

parts = nn.ModuleDict(
    {
        "encoder": nn.Sequential(nn.Linear(5, 6), nn.CELU(), nn.Linear(6, 3)),
        "decoder": nn.Linear(3, 5),
        "critic": nn.Linear(3, 1),
    }
)
groups = {"rebuild": ("encoder", "decoder"), "judge": ("critic",)}
optimizers = {
    task: SignMomentum(itertools.chain.from_iterable(parts[name].parameters() for name in names))
    for task, names in groups.items()
}
for x in torch.randn(2, 4, 5):
    code = parts["encoder"](x)
    losses = {"rebuild": (parts["decoder"](code) - x).abs().mean(), "judge": parts["critic"](code).mean()}
    for task, optimizer in optimizers.items():
        optimizer.zero_grad()
        losses[task].backward(retain_graph=True)
        optimizer.step()
