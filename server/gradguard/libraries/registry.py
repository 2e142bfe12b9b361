"""Which top-level modules are modelled, run from a stub, or known to leave tensors alone."""

from __future__ import annotations

import sys

from gradguard.interpreter.values import Value
from gradguard.libraries.command_lines.argparse_model import ARGPARSE
from gradguard.libraries.configuration.ini import CONFIGPARSER
from gradguard.libraries.configuration.readers import READERS
from gradguard.libraries.einops import EINOPS
from gradguard.libraries.python.standard import SHELVES
from gradguard.libraries.pytorch.namespace import TORCH

MODELLED: dict[str, Value] = {
    **SHELVES,
    **READERS,
    "argparse": ARGPARSE,
    "configargparse": ARGPARSE,
    "configparser": CONFIGPARSER,
    "einops": EINOPS,
    "torch": TORCH,
}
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
