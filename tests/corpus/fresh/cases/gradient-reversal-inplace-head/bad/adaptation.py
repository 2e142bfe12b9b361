from collections import OrderedDict

from torch import nn
from torch.autograd import Function


class Reverse(Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return grad.neg() * ctx.strength, None


reverse = Reverse.apply


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6))
        self.classes = nn.Linear(6, 3)
        self.domains = nn.Sequential(OrderedDict(drop=nn.Dropout(0.5, inplace=True), out=nn.Linear(6, 1)))

    def forward(self, x, strength=1.0):
        h = self.features(x)
        return self.classes(h), self.domains(reverse(h, strength))
