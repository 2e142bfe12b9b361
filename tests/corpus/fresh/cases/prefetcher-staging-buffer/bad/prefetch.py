import torch


class Prefetcher:
    def __init__(self, loader, shape):
        self.loader, self.staging = loader, torch.empty(shape)

    def __iter__(self):
        self.source = iter(self.loader)
        return self

    def __next__(self):
        features, target = next(self.source)
        self.staging.copy_(features, non_blocking=True)
        return self.staging, target
