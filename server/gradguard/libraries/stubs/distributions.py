"""torch.distributions: which tensors each method builds its graph from."""

import torch


class Distribution:
    def __init__(self, *parameters, validate_args=None, **named):
        self.parameters = [*parameters, *named.values()]

    def _mixed(self):
        return sum(self.parameters)

    def sample(self, sample_shape=()):
        return torch.rand(sample_shape)

    def rsample(self, sample_shape=()):
        return self._mixed() * torch.rand(sample_shape)

    def log_prob(self, value):
        return (self._mixed() + value).log()

    def entropy(self):
        return self._mixed().log()


class Normal(Distribution):
    def __init__(self, loc, scale, validate_args=None):
        self.loc = self.mean = loc
        self.scale = self.stddev = scale
        self.parameters = [loc, scale]


class Categorical(Distribution):
    def __init__(self, probs=None, logits=None, validate_args=None):
        self.logits = logits - logits.logsumexp(-1) if probs is None else (probs / probs.sum(-1)).log()
        self.parameters = [self.logits]
