"""Tensors for our own samples: contiguous, and with no dimension of size one unless that is the point."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def real(*shape: int) -> Tensor:
    """Distinct values strictly between 0 and 1, which nearly every function accepts."""
    return torch.linspace(0.1, 0.9, math.prod(shape)).reshape(shape)


def index(*shape: int, below: int = 3) -> Tensor:
    return torch.arange(math.prod(shape)).remainder(below).reshape(shape)


def mask(*shape: int) -> Tensor:
    return index(*shape, below=2) == 0


SCALAR, VECTOR, MATRIX, BATCH = real(), real(4), real(3, 4), real(2, 3, 4)
# A batch of two, with four channels, by the number of spatial dimensions.
SIGNALS = {rank: real(2, 4, *[6] * rank) for rank in (1, 2, 3)}
IMAGE = SIGNALS[2]
