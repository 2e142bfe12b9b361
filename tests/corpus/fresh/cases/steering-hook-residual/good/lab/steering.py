import contextlib
import functools

import torch


class Steering:
    def __init__(self, where, width):
        self.where = where
        self.vector = torch.zeros(width, requires_grad=True)

    def hook(self, module, inputs, output):
        output = output.clone()
        output[:, -1] += self.vector
        return output

    @contextlib.contextmanager
    def on(self, model):
        handle = functools.reduce(getattr, self.where.split("."), model).register_forward_hook(self.hook)
        try:
            yield self
        finally:
            handle.remove()
