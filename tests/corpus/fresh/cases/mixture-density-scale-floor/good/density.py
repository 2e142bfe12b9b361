import torch.distributions as D
from torch import nn


class MixtureHead(nn.Module):
    min_scale = 1e-3

    def __init__(self, width, components):
        super().__init__()
        self.project = nn.Linear(width, 3 * components)

    def forward(self, h):
        logits, centre, log_scale = self.project(h).unflatten(-1, (3, -1)).unbind(-2)
        parts = D.Normal(centre, log_scale.exp())
        parts.scale = parts.scale.clamp_min(self.min_scale)
        return D.MixtureSameFamily(D.Categorical(logits=logits), parts)
