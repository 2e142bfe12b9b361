from collections import OrderedDict
from functools import partial

from torch import nn

Activation = partial(nn.LeakyReLU, 0.2)


def down(inputs, outputs):
    return nn.Sequential(OrderedDict(act=Activation(), conv=nn.Conv2d(inputs, outputs, 4, 2, 1)))
