"""Which top-level modules are modelled, run from a stub, or known to leave tensors alone."""

from __future__ import annotations

import sys

from gradguard.interpreter.values import Value
from gradguard.libraries.einops import EINOPS
from gradguard.libraries.python.standard import SHELVES
from gradguard.libraries.pytorch.namespace import TORCH

MODELLED: dict[str, Value] = {**SHELVES, "torch": TORCH, "einops": EINOPS}
STUBBED = {"lightning": "lightning", "pytorch_lightning": "lightning", "accelerate": "accelerate"}
# These track no gradients, and reset nothing that they are handed.
HARMLESS = sys.stdlib_module_names | frozenset(
    [
        "scipy",
        "pandas",
        "sklearn",
        "skimage",
        "matplotlib",
        "seaborn",
        "PIL",
        "cv2",
        "yaml",
        "wandb",
        "tensorboardX",
        "mlflow",
        "loguru",
        "gym",
        "gymnasium",
        "tensorflow",
        "jax",
        "flax",
        "keras",
        "packaging",
        "requests",
        "h5py",
        "librosa",
    ]
)
