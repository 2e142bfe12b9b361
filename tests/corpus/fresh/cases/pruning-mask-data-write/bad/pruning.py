from torch import nn


def prunable(model):
    yield from (m for m in model.modules() if isinstance(m, (nn.Conv1d, nn.Linear)))


class MagnitudePruner:
    def __init__(self, model, share):
        self.layers, self.share = list(prunable(model)), share

    def step(self):
        for layer in self.layers:
            size = layer.weight.data.abs()
            layer.weight.data.mul_(size > size.quantile(self.share))
