import torch


class Prefetcher:
    def __init__(self, loader, shape):
        self.loader, self.staging = loader, torch.empty(shape)

    def __iter__(self):
        self.source = iter(self.loader)
        return self

    def __next__(self):
        features, target = next(self.source)
        self.staging = features.clone()
        return self.staging, target
