import torch
from torch import nn

trunk = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8))
depth_head, normal_head = nn.Linear(8, 1), nn.Linear(8, 3)
model = nn.ModuleList([trunk, depth_head, normal_head])
optimizers = {p: torch.optim.Adam([p], foreach=False) for p in model.parameters()}


def step_now(parameter):
    optimizers[parameter].step()
    optimizers[parameter].zero_grad()


for p in model.parameters():
    p.register_post_accumulate_grad_hook(step_now)

for _ in range(3):
    shared = trunk(torch.randn(10, 4))
    depth_loss = depth_head(shared).abs().mean()
    normal_loss = (normal_head(shared).norm(dim=1) - 1).square().mean()
    depth_loss.backward(retain_graph=True)
    normal_loss.backward()
