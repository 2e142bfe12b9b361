import subprocess
import sys
from pathlib import Path

import pytest
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings


@pytest.mark.parametrize("site", ["lib/python3.8/site-packages", "Lib/site-packages"])
def test_a_virtual_environment_is_read_from_disk(tmp_path, monkeypatch, site):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    root, sibling, base = tmp_path / "project", tmp_path / "sibling", tmp_path / "base"
    packages = root / ".venv" / site
    for folder in ("torchvision-0.20.0.dist-info", "torch-2.10.1+cpu.dist-info", root / "src", sibling, base / site):
        (packages / folder).mkdir(parents=True)
    (packages / "editable.pth").write_text(f"import hook\n{sibling}\n{root / 'src'}\n")
    (root / ".venv/pyvenv.cfg").write_text(f"home = {base / 'bin'}\ninclude-system-site-packages = true\n")
    environment = Environment.for_project(root, Settings())
    assert environment.search_path == (packages, base / site, sibling)
    assert environment.torch_version == (2, 10)
    assert Environment.for_project(root, Settings(torch_version=(1, 13))).torch_version == (1, 13)


@pytest.mark.posix
def test_another_interpreter_is_asked_without_importing_from_the_current_folder(tmp_path, monkeypatch):
    shim = tmp_path / "shim"
    shim.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    shim.chmod(0o755)
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    assert Environment(shim).search_path == Environment().search_path != ()
    assert Environment(shim).torch_version == (2, 13)


def test_the_running_interpreters_packages_are_found_when_it_was_started_without_them():
    code = (
        f"import sys, pathlib; sys.path += {[entry + '/' for entry in sys.path]!r}\n"
        "from gradguard.source.environment import Environment\n"
        "print(Environment(pathlib.Path(sys.executable)).search_path)"
    )
    done = subprocess.run([Path(sys.executable), "-I", "-S", "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == f"{Environment().search_path}\n" != "()\n"
