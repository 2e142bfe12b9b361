import torch

from .registry import register


@register("adamw")
def adamw(module, lr, fused=True):
    return torch.optim.AdamW(module.parameters(), lr=lr, fused=fused)
