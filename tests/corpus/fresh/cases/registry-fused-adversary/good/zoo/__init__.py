from . import networks, optimizers
from .registry import build

__all__ = ["build", "networks", "optimizers"]
