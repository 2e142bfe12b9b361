"""Which environment's packages are read, and packages that are installed as editable."""

import os
import subprocess
import sys
import venv

import pytest

from tests.cli.support import environment

LIBRARY = "import torch\n\n\ndef gate(x):\n    return torch.sigmoid(x)\n"
SCRIPT = """\
import torch
from gates import gate

y = gate(torch.ones(3, requires_grad=True))
y += 1
y.sum().backward()
"""
SITE = "lib/python3.11/site-packages"
IMPORT = "import finder; finder.install()"
# What each tool leaves in site-packages, cut down to the lines that say where the package lies.
LAYOUTS = {
    "uv, Poetry, conda develop": ("src/gates/__init__.py", "{home}/src", ""),
    "setuptools": ("gates/__init__.py", IMPORT, "MAPPING: dict[str, str] = {{'gates': '{home}/gates'}}"),
    "setuptools, with package-dir": ("lib/__init__.py", IMPORT, "MAPPING = {{'gates': '{home}/lib'}}"),
    "setuptools, one module": ("gates.py", IMPORT, "MAPPING = {{'gates': '{home}/gates'}}"),
    "Hatchling, PDM": ("gates/__init__.py", IMPORT, "F.map_module('gates', '{home}/gates/__init__.py')"),
    "uv run --with": ("gates.py", "import site; site.addsitedir('{home}')", ""),
}


@pytest.mark.parametrize("home", ["library", "project/vendor/library"])
@pytest.mark.parametrize("tool", LAYOUTS)
def test_an_editable_package_is_read(folder, tool, home):
    module, line, finder = (text.format(home=(folder.path / home).as_posix()) for text in LAYOUTS[tool])
    folder.write({"env/conda-meta/history": "", f"env/{SITE}/a.pth": line, f"env/{SITE}/finder.py": finder})
    folder.write({f"{home}/{module}": LIBRARY, "project/train.py": SCRIPT, "project/pyproject.toml": ""})
    assert folder.paths("project/train.py", "--python", "env") == ["project/train.py"]


@pytest.mark.parametrize(("name", "is_active"), [("project/.venv", False), ("elsewhere", True)])
def test_a_hooks_own_environment_does_not_hide_the_projects(folder, name, is_active):
    folder.write({f"{name}/pyvenv.cfg": "", f"{name}/{SITE}/gates.py": LIBRARY, "project/train.py": SCRIPT})
    hook = folder.path / "hook"
    venv.create(hook)
    python = hook / ("Scripts" if os.name == "nt" else "bin") / "python"
    path = [python.parent, *[folder.path / name / "bin"] * is_active]
    variables = environment(VIRTUAL_ENV=str(hook), PATH=os.pathsep.join(map(str, path)))
    # With a slash at their end, these folders serve imports without being taken for the environment's packages.
    variables["PYTHONPATH"] = os.pathsep.join(entry + os.sep for entry in sys.path if entry)
    done = subprocess.run([python, "-m", "gradguard", "check"], cwd=folder.path / "project", env=variables)
    assert done.returncode == 1
