from contextlib import contextmanager

import torch


class WeightAverage:
    def __init__(self, model, decay=0.9):
        self.model, self.decay = model, decay
        self.shadow = {name: p.detach().clone() for name, p in model.named_parameters()}

    @torch.no_grad()
    def update(self):
        for name, p in self.model.named_parameters():
            self.shadow[name].lerp_(p, 1 - self.decay)

    @contextmanager
    def applied(self):
        backup = {name: p.detach().clone() for name, p in self.model.named_parameters()}
        self._load(self.shadow)
        try:
            with torch.no_grad():
                yield self.model
        finally:
            self._load(backup)

    @torch.no_grad()
    def _load(self, values):
        for name, p in self.model.named_parameters():
            p.copy_(values[name])
