"""The further columns: what a call does under autocast, on CUDA, under `create_graph`, and in PyTorch 2.1."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import torch
from gradguard.libraries.table import OLD_COLUMN, Row

from . import catalogue
from .autocast import autocast_row
from .cuda import cuda_row
from .releases import release_row
from .second_order import second_order_row

NAMES = ("autocast", "cuda", "second_order", OLD_COLUMN)


def row(column: str, name: str, keys: Mapping[str, str]) -> Row | None:
    """None where the column has nothing to say."""
    if column == OLD_COLUMN:
        return release_row(name, keys)
    subject, samples = catalogue.subject_named(name, keys)
    signature = subject.signature
    samples = [it for it in samples if signature.variadic or len(it.call.args) <= len(signature.slots)]
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")
        if column == "cuda":
            return cuda_row(subject, samples, method=name not in keys or name.startswith("Tensor."))
        return autocast_row(subject, samples, "cpu") if column == "autocast" else second_order_row(subject, samples)
