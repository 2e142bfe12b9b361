"""What an older release of PyTorch saves, where that differs from the main tables. Run it under that release."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from gradguard.libraries import table
from gradguard.libraries.table import Row

from . import catalogue, rows, summary


def release_row(name: str, keys: Mapping[str, str]) -> Row | None:
    """Only our own samples are the same in every release."""
    kind, known = ("operations", table.operation_names()) if name in keys else ("layers", table.layer_names())
    if name not in known or not catalogue.has_own_samples(name, keys):
        return None
    if name not in keys and not hasattr(torch.nn, name):
        return None
    probed = rows.operation_row(name, keys[name]) if name in keys else rows.layer_row(name)
    if probed is None:
        return None
    then, now = summary.only_saves(probed["does"]), summary.only_saves(table.row(kind, name)["does"])
    return {"does": then, "evidence": f"PyTorch {torch.__version__}"} if then != now else None
