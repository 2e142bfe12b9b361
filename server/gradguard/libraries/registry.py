"""Which top-level modules are modelled, run from a stub, or known to leave tensors alone."""

from __future__ import annotations

import sys

from gradguard.interpreter.values import Value
from gradguard.libraries.command_lines.absl import ABSL, ML_COLLECTIONS
from gradguard.libraries.command_lines.argparse_model import ARGPARSE
from gradguard.libraries.command_lines.click import CLICK, TYPER
from gradguard.libraries.command_lines.dataclass_parsers import HF_ARGUMENT_PARSER, PYRALLIS, TYRO
from gradguard.libraries.command_lines.fire import FIRE
from gradguard.libraries.command_lines.sacred import SACRED
from gradguard.libraries.configuration.hydra import HYDRA
from gradguard.libraries.configuration.ini import CONFIGPARSER
from gradguard.libraries.configuration.mmengine_config import MMENGINE_CONFIG
from gradguard.libraries.configuration.nodes import ATTRIBUTE_DICTIONARIES
from gradguard.libraries.configuration.omegaconf import OMEGACONF
from gradguard.libraries.configuration.readers import READERS
from gradguard.libraries.configuration.wandb import WANDB
from gradguard.libraries.configuration.yacs import YACS
from gradguard.libraries.einops import EINOPS
from gradguard.libraries.overlays import Overlay
from gradguard.libraries.python.standard import SHELVES
from gradguard.libraries.pytorch.namespace import TORCH
from gradguard.libraries.stub_support import SUPPORT

MODELLED: dict[str, Value] = {
    **SHELVES,
    **READERS,
    **dict.fromkeys(("easydict", "munch", "addict", "attrdict", "box", "dotmap", "bunch"), ATTRIBUTE_DICTIONARIES),
    **{shelf.name: shelf for shelf in (ABSL, ARGPARSE, CLICK, FIRE, PYRALLIS, SACRED, TYPER, TYRO)},
    **{shelf.name: shelf for shelf in (HYDRA, ML_COLLECTIONS, OMEGACONF, SUPPORT, WANDB, YACS)},
    "draccus": PYRALLIS,
    "rich_click": CLICK,
    "configargparse": ARGPARSE,
    "configparser": CONFIGPARSER,
    "einops": EINOPS,
    "torch": TORCH,
}
STUBBED = {"lightning": "lightning", "pytorch_lightning": "lightning", "accelerate": "accelerate"}
OVERLAID = {
    "mmcv": Overlay("open_mmlab", MMENGINE_CONFIG.members),
    "mmengine": Overlay("open_mmlab", MMENGINE_CONFIG.members),
    "peft": Overlay("peft_adapters", {}),
    "timm": Overlay("timm_models", {}, ("models/_builder.py", "models/_registry.py")),
    "transformers": Overlay(
        "hugging_face", {"HfArgumentParser": HF_ARGUMENT_PARSER}, ("modeling_utils.py", "configuration_utils.py")
    ),
}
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
