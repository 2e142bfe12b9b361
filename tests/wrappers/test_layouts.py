"""A model is found wherever projects keep it, and in the selected environment."""

import venv

import pytest
from gradguard.source.environment import Environment

from tests.wrappers.harness import assert_marks, program, write

LAYERS = program("""
    class Stage(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.relu = nn.Linear(3, 3), nn.ReLU(inplace=True)
        def forward(self, x):
            out = self.linear(x)
            out += x
            return self.relu(out)
""")
TRAIN = """
y = Stage()(torch.randn(2, 3))
y += 1  # error: saved-modified
y.sum().backward()
"""
FLAT = "from layers import Stage"
# Where the script is, where the layers are, and how one reaches the other.
LAYOUTS = {
    "beside the script": ("runs/main.py", "runs/layers.py", FLAT),
    "from the root": ("runs/main.py", "zoo/layers.py", "from zoo.layers import Stage"),
    "src": ("runs/main.py", "src/zoo/layers.py", "from zoo.layers import Stage"),
    "src as a package": ("main.py", "src/zoo/layers.py", "from src.zoo.layers import *"),
    "a relative import": ("src/zoo/cli/main.py", "src/zoo/layers.py", "from ..layers import Stage"),
    "a literal path": ("main.py", "lib/layers.py", f"import sys\nsys.path.append('./lib')\n{FLAT}"),
    "a path above": ("runs/main.py", "lib/layers.py", f"import sys\nsys.path.insert(0, '../lib')\n{FLAT}"),
    "a list of paths": ("main.py", "lib/layers.py", f"import sys\nsys.path += ['lib']\n{FLAT}"),
    "os.path": (
        "runs/main.py",
        "lib/layers.py",
        "import os, sys\nHERE = os.path.dirname(os.path.abspath(__file__))\n"
        f"sys.path.append(os.path.join(HERE, os.pardir, 'lib'))\n{FLAT}",
    ),
    "pathlib": (
        "runs/main.py",
        "lib/layers.py",
        "import sys\nfrom pathlib import Path\n"
        f"sys.path.insert(0, str(Path(__file__).resolve().parents[1] / 'lib'))\n{FLAT}",
    ),
    "the working folder": (
        "main.py",
        "lib/layers.py",
        f"import os, sys\nsys.path.append(os.getcwd() + '/lib')\n{FLAT}",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, tmp_path):
    script, layers, importing = LAYOUTS[name]
    assert_marks(tmp_path, {script: program(importing, TRAIN), layers: LAYERS}, opened=script)


PACKAGE = {
    "backbones/__init__.py": "from . import models\n",
    "backbones/models/__init__.py": "from .deep import *\n",
    "backbones/models/layers.py": LAYERS,
    "backbones/models/registry.py": "def register(name=None):\n    return lambda build: build\n",
    "backbones/models/deep.py": program("""
        from .layers import Stage
        from .registry import register

        __all__ = ["deep"]

        class Deep(nn.Module):
            def __init__(self, block, depth):
                super().__init__()
                self.last = nn.Sequential(*[block() for _ in range(depth)])

        @register()
        def deep(*, weights=None, **options):
            return Deep(Stage, 3, **options)
    """),
}


@pytest.mark.parametrize(("copy", "mark"), [("", "  # error: saved-modified"), (".clone()", "")])
def test_a_write_into_the_output_of_an_installed_network(copy, mark, tmp_path):
    venv.create(tmp_path / "env")
    write(next((tmp_path / "env").rglob("site-packages")), PACKAGE)
    script = f"""
        import backbones
        features = backbones.models.deep().last(torch.randn(2, 3)){copy}
        features[:, 0] = 0{mark}
        features.sum().backward()
    """
    assert_marks(tmp_path / "project", program(script), environment=Environment(tmp_path / "env"))
