"""Whether a definition is trained through, going by its name and its file's. It matters when no caller is in view."""

from __future__ import annotations

import re
from pathlib import Path

# Matched against "Class.method." or "function.".
_SERVES_DATA_OR_INFERENCE = re.compile(
    r"(?i:post_?process|pre_?process|generat(e|ion)|predict(?!or|ion)|infer|eval|visuali|beam|"
    r"(^|_|\.)(test|valid\w*|draw|plot|show|convert|load|save|export|init\w*|reset|fuse|prune|collate|tokenize|nms|bwd)(_|\.|$))|"
    r"(Processor\w*|Collat\w*|Dataset|Cache|Pipeline|Extractor|Metric|Callback|Quantizer)\."
)
_DATA_FILE = re.compile(
    r"(^|_)(transforms|data|datasets?|io|(pre|post)?process(ing|ors?)|tokeniz\w+|convert|generation|"
    r"visuali\w+|extraction|quantiz\w+|export|demo|inference|predict|val|loaders?|samplers?|plot\w*)(_|$)"
)
_TRAINED_IN_ANY_FILE = re.compile(r"Att(n|ention)|Loss")
_POLICY = re.compile(r"Policy|Actor|Critic")
_TRAINING = re.compile(r"(?i)loss|criterion|objective|distribution|policy|att(n|ention)|forward|log_prob|schedul")


def is_trained(path: Path, name: str, method: str) -> bool:
    """It is, unless its name, or its file's or its packages', says otherwise."""
    if _POLICY.search(name) and method.startswith("evaluate"):
        return True  # in reinforcement learning, that scores actions for the loss
    if _TRAINED_IN_ANY_FILE.search(name):
        return not _SERVES_DATA_OR_INFERENCE.search(f"{method}.")
    if _SERVES_DATA_OR_INFERENCE.search(f"{name}.{method}." if method else f"{name}."):
        return False
    packages = (folder.name for folder in path.parents[:3] if (folder / "__init__.py").exists())
    return not any(map(_DATA_FILE.search, (path.stem, *packages)))


def speaks_of_training(label: str) -> bool:
    """A class that is not a module is trained through only if its name, or its method's, says so."""
    return bool(_TRAINING.search(label))
