"""The nested recurrent state is detached by a generic tree map."""

import functools

import torch
from torch import nn


@functools.singledispatch
def tree_map(tree, function):
    return function(tree)


@tree_map.register(tuple)
def _(tree, function):
    return tuple(tree_map(item, function) for item in tree)


@tree_map.register(dict)
def _(tree, function):
    return {key: tree_map(item, function) for key, item in tree.items()}


layers = nn.ModuleDict({"low": nn.LSTMCell(3, 3), "high": nn.LSTMCell(3, 3)})
optimizer = torch.optim.Adam(layers.parameters())
state = {name: (torch.zeros(2, 3), torch.zeros(2, 3)) for name in layers}
for chunk in torch.randn(12, 2, 3).split(4):
    loss = 0
    for x in chunk:
        for name, cell in layers.items():
            state[name] = cell(x, state[name])
            x = state[name][0]
        loss += x.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state = tree_map(state, torch.Tensor.detach)
