"""The arithmetic of torch.nn.utils' normalised and pruned weights, and of averaged models."""

import copy

import torch
from torch import nn


def _derive(module, name: str, hook) -> None:
    """The weight is computed again before each call of the module, and only then."""
    setattr(module, f"_{name}_hook", module.register_forward_pre_hook(hook))


def _restore(module, name: str, weight, *suffixes: str) -> None:
    getattr(module, f"_{name}_hook").remove()
    setattr(module, name, weight)
    for suffix in suffixes:
        setattr(module, name + suffix, None)


def _normalised(length, direction):
    return direction * (length / direction.norm())


def _spectral(weight, left, right, training: bool):
    if training:
        with torch.no_grad():
            left, right = left.normal_().clone(), right.normal_().clone()
    return weight / torch.dot(left, torch.mv(weight, right))


def weight_norm(module, name: str) -> None:
    def weight_norm(module, inputs) -> None:
        setattr(module, name, _normalised(getattr(module, f"{name}_g"), getattr(module, f"{name}_v")))

    weight = getattr(module, name).data
    setattr(module, f"{name}_g", nn.Parameter(weight.clone()))
    setattr(module, f"{name}_v", nn.Parameter(weight.clone()))
    weight_norm(module, ())
    _derive(module, name, weight_norm)


def remove_weight_norm(module, name: str) -> None:
    _restore(module, name, nn.Parameter(getattr(module, name).detach().clone()), "_g", "_v")


def spectral_norm(module, name: str) -> None:
    def spectral_norm(module, inputs) -> None:
        vectors = getattr(module, f"{name}_u"), getattr(module, f"{name}_v")
        setattr(module, name, _spectral(getattr(module, f"{name}_orig"), *vectors, module.training))

    weight = getattr(module, name)
    setattr(module, f"{name}_orig", weight)
    setattr(module, name, weight.data)
    module.register_buffer(f"{name}_u", weight.new_empty(2))
    module.register_buffer(f"{name}_v", weight.new_empty(2))
    _derive(module, name, spectral_norm)


def remove_spectral_norm(module, name: str) -> None:
    _restore(module, name, nn.Parameter(getattr(module, name).detach().clone()), "_orig", "_u", "_v")


def prune(module, name: str) -> None:
    def prune(module, inputs) -> None:
        setattr(module, name, getattr(module, f"{name}_mask") * getattr(module, f"{name}_orig"))

    if getattr(module, f"{name}_orig", None) is None:
        setattr(module, f"{name}_orig", getattr(module, name))
        _derive(module, name, prune)
    module.register_buffer(f"{name}_mask", torch.ones_like(getattr(module, name)))
    prune(module, ())


def remove_pruning(module, name: str) -> None:
    _restore(module, name, getattr(module, f"{name}_orig"), "_orig", "_mask")


class WeightNorm(nn.Module):
    def forward(self, length, direction):
        return _normalised(length, direction)

    def right_inverse(self, weight):
        return weight.clone(), weight.clone()


class SpectralNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("_u", torch.empty(2))
        self.register_buffer("_v", torch.empty(2))

    def forward(self, weight):
        left, right = self._u, self._v
        return (
            _spectral(weight, left, right, True)
            if self.training
            else _spectral(weight, left.clone(), right.clone(), False)
        )


class Orthogonal(nn.Module):
    def forward(self, weight):
        """It starts from a copy of a triangle of the weight."""
        return torch.matrix_exp(weight.tril()).clone()


class AveragedModel(nn.Module):
    def __init__(self, model, device=None, *args, **kwargs):
        super().__init__()
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def update_parameters(self, model) -> None:
        for tensor in (*self.module.parameters(), *self.module.buffers()):
            tensor.detach().zero_()
