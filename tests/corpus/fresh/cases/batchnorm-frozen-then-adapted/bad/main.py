import torch
from torch import nn


class Adapter:
    def __init__(self, model):
        self.model = model.eval()
        self.norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        self.seen = {}
        for norm in self.norms:
            norm.register_forward_pre_hook(self.record)
        self.optimizer = torch.optim.SGD([p for norm in self.norms for p in norm.parameters()], 1e-3)

    def record(self, norm, inputs):
        self.seen[norm] = inputs[0].detach().var(0)

    def blend(self):
        for norm, variance in self.seen.items():
            norm.running_var.mul_(0.9).add_(0.1 * variance)

    def __call__(self, x):
        logits = self.model(x)
        self.blend()
        torch.special.entr(logits.softmax(1)).sum(1).mean().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return logits.argmax(1)


adapt = Adapter(nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3)))
for batch in torch.randn(2, 8, 4):
    print(adapt(batch))
