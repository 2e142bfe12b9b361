import math

import torch
import torch.nn.functional as F
from torch import nn


class DualEncoder(nn.Module):
    MAX_SCALE = math.log(100)

    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleDict({name: nn.Linear(width, 8) for name, width in (("image", 12), ("text", 6))})
        self.register_parameter("log_scale", nn.Parameter(torch.tensor(2.6)))

    @property
    def scale(self):
        return self.log_scale.clamp_(max=self.MAX_SCALE).exp()

    def forward(self, **batch):
        image, text = (F.normalize(tower(batch[name]), dim=-1) for name, tower in self.towers.items())
        return self.scale * image @ text.T
