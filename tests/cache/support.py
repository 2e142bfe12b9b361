"""A small project whose findings rest on every kind of thing that a run reads."""

import json
from dataclasses import replace

from gradguard.analysis.cache import results
from gradguard.cli import workers
from gradguard.cli.projects import ProjectFinder
from gradguard.rules import RULES
from gradguard.source.settings import load_settings

from tests.cli.support import markdown, notebook

TRAIN = """\
import argparse, glob, os, sys
import torch, yaml
from torch import nn
{}
from layers import Block
from gates import gate

parser = argparse.ArgumentParser()
parser.add_argument("--config", default="configs/base.yaml")
args = parser.parse_args()
config = yaml.safe_load(open(args.config))
out = Block(config["inplace"])(torch.ones(2, 4))
gated = gate(out)
gated += 1
extra = out.exp()
if os.path.exists("configs/marker.yaml"):
    extra *= 2
shard = out.tanh()
if len(glob.glob("configs/*.yaml")) == 2:
    shard *= 2
(gated + extra + shard).sum().backward()
"""
BLOCK = """\
from torch import nn

class Block(nn.Module):
    def __init__(self, inplace):
        super().__init__()
        self.mix, self.act = nn.Linear(4, 4), nn.ReLU(inplace=inplace)

    def forward(self, x):
        return self.act(self.mix(x){})
"""
TUNE = """\
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--rounds", type=int, default=0)
for _ in range(parser.parse_args().rounds):
    y = torch.ones(3, requires_grad=True).exp()
    y += 1
    y.sum().backward()
"""
LOSS = "import torch\n\ndef smooth(x):\n    y = torch.sigmoid(x)\n    y += 1\n    return y\n"
SAVING, HARMLESS = (f"import torch\n\ndef gate(x):\n    return {it}\n" for it in ("x.sigmoid()", "x + 1"))
WRAPPER = """\
from torch import nn

class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        out = self.inner(x)
        out += x
        return out
"""
STUB = "from torch import nn\nclass Wrapper:\n    def __init__(self, inner: nn.{}): ...\n"
CELLS = [
    "import torch\nfrom gates import gate",
    "y = gate(torch.ones(2, requires_grad=True))",
    "y += 1\ny.sum().backward()",
]
SITE = ".venv/lib/python3.11/site-packages"
LAUNCH = "python tune.py --rounds 1\n"

# What each file may hold, where None is its absence. A project starts with the first of each.
VERSIONS = {
    "pyproject.toml": [
        "",
        '[tool.gradguard]\nsource-roots = ["lib"]\n',
        '[tool.gradguard]\nlaunches = ["train.py --config configs/other.yaml"]\n',
        '[tool.gradguard]\nexclude = ["train.py"]\n',
    ],
    "train.py": [TRAIN.format(""), TRAIN.format('sys.path.insert(0, "lib")'), TRAIN.format("\n")],
    "tune.py": [TUNE],
    "layers.py": [BLOCK.format(""), BLOCK.format(".tanh()"), BLOCK.format(".tanh("), None, b"\xff\n"],
    "layers/__init__.py": [None, BLOCK.format(".exp()")],
    "gates.py": [None, SAVING, HARMLESS],
    "lib/gates.py": [SAVING, HARMLESS, None],
    "lib/keep.txt": [""],
    "transforms/losses.py": [LOSS, LOSS.replace("y += 1", "y = y + 1")],
    "transforms/__init__.py": [None, ""],
    "wrapper.py": [WRAPPER],
    "wrapper.pyi": [None, STUB.format("Tanh"), STUB.format("Identity")],
    "zoo.py": [None, "from torch import nn\nimport wrapper\nZOO = [lambda: wrapper.Wrapper(nn.Sigmoid())]\n"],
    "second.py": [None, "import torch\nfrom layers import Block\nBlock(True)(torch.ones(4)).sum().backward()\n"],
    ".gitignore": [None, "second.py\n"],
    "demo.ipynb": [notebook(*CELLS), notebook(markdown("A title"), *CELLS), notebook("\n".join(CELLS))],
    "configs/base.yaml": ["inplace: true\n", "inplace: false\n", None],
    "configs/other.yaml": [None, "inplace: true\n"],
    "configs/marker.yaml": [None, ""],
    "configs/shard.yaml": [None, "{}"],
    "README.md": [None, f"```sh\n{LAUNCH}```\n", "Nothing to run.\n"],
    "run.sh": [None, LAUNCH],
    ".vscode/launch.json": [None, json.dumps({"configurations": [{"program": "tune.py", "args": ["--rounds=1"]}]})],
    ".venv/pyvenv.cfg": [""],
    f"{SITE}/keep.txt": [""],
    f"{SITE}/gates.py": [HARMLESS, SAVING, None],
}


def put(root, name, content):
    path = root / name
    if content is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def start(root):
    for name, versions in VERSIONS.items():
        put(root, name, versions[0])
    return root


def project_at(root, store):
    finder = ProjectFinder(lambda at: load_settings(at, RULES), root / ".venv", force_exclude=False, store=store)
    [project] = finder.find([root])
    return project


def comparable(report):
    """With what equality leaves out."""
    counts = [(run.unknowns, run.gaps) for run in report.runs]
    return replace(report, error=None), report.error and vars(report.error), counts


def checked(root, store):
    """As a new `gradguard check` would."""
    return [comparable(report) for report in workers.reports([project_at(root, store)], jobs=1)]


def keep_every_run(monkeypatch):
    monkeypatch.setattr(results, "LEAST_STEPS", 0)
