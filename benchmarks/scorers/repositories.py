"""Public repositories at pinned commits, unpacked as plain text for analysis. Nothing in them is built or run.

$REPOSITORIES names a folder that holds a git directory OWNER+NAME/repo for each one. The default is
build/repositories, and `score_repositories.py list BENCH | sh` fills it.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CLONES = Path(__file__).resolve().parents[2] / "build" / "repositories"
CACHE = Path(tempfile.gettempdir()).resolve() / "gradguard-repositories"
TEXT = (
    ".py",
    ".pyi",
    ".ipynb",
    ".yaml",
    ".yml",
    ".json",
    ".toml",
    ".cfg",
    ".ini",
    ".gin",
    ".txt",
    ".sh",
    ".md",
    "Makefile",
)
# What such a project's environment holds. The analyser reads these; it does not import them.
PACKAGES = [
    "torchvision==0.24.1", "timm==1.0.20", "lightning==2.5.5", "pytorch-lightning==2.5.5", "torchmetrics==1.8.2",
    "transformers==4.57.1", "hydra-core==1.3.2", "omegaconf==2.3.0", "yacs==0.1.8", "einops==0.8.1", "tqdm==4.67.1",
    "click==8.1.8", "tyro==0.9.35", "gymnasium==1.2.1", "stable-baselines3==2.7.0", "mmengine==0.10.7",
    "mmcv-lite==2.1.0",
]  # fmt: skip


def git_directory(repository: str) -> Path:
    folder = Path(os.environ.get("REPOSITORIES", CLONES), repository.replace("/", "+"), "repo").resolve()
    return folder / ".git" if (folder / ".git").exists() else folder


def tree_of(repository: str, commit: str) -> Path:
    """The commit's source and configuration files. Large files that the copy lacks are left out."""
    folder = CACHE / f"{repository.replace('/', '+')}@{commit[:7]}"
    if folder.exists():
        return folder
    if not git_directory(repository).exists():
        sys.exit(f"{repository} is not cloned: `score_repositories.py list` says how")
    git = ["git", "--git-dir", str(git_directory(repository))]
    listing = subprocess.run([*git, "ls-tree", "-rz", commit], capture_output=True, text=True, check=True).stdout
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch, "tree")
        (root / ".git").mkdir(parents=True)  # marks the project's root, as in a clone
        for row in filter(None, listing.split("\0")):
            about, name = row.split("\t", 1)
            mode, _, blob = about.split()
            if mode.startswith("100") and name.endswith(TEXT):
                done = subprocess.run([*git, "cat-file", "blob", blob], capture_output=True)
                if done.returncode == 0:
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / name).write_bytes(done.stdout)
        root.rename(folder)
    return folder


def environment() -> Path:
    folder = CACHE / "environment"
    if not (folder / "complete").exists():
        venv.create(folder, clear=True, symlinks=True)
        target = next(folder.glob("lib/*/site-packages"))
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", str(target)]
        subprocess.run([*install, *PACKAGES], check=True, capture_output=True)
        (folder / "complete").touch()
    return folder
