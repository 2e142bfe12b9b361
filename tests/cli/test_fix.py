import os
import subprocess
import time

import pytest

from tests.cli.support import BUG, FIXED, LEAF_BUG, notebook

CARRIED = """\
import torch

layer = torch.nn.Linear(3, 3)
state = torch.zeros(3)
for step in range(10):
    state = layer(state).tanh()
    state.sum().backward()
"""
BLOCK = """\
from torch import nn

def block():
    return nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace=True))
"""
USES_BLOCK = "import torch\nfrom layers import block\n\nblock()(torch.ones(3)).sum().backward()\n"


@pytest.mark.links
def test_fixing_replaces_the_file_keeps_its_mode_and_changes_nothing_twice(folder):
    folder.write({"real/a.py": BUG, "clean.py": FIXED})
    real, link = folder.path / "real/a.py", folder.path / "link.py"
    real.chmod(0o751)
    link.symlink_to(real)
    before, untouched = real.stat(), (folder.path / "clean.py").stat()
    done = folder.check("--fix", "--format", "json", "link.py", "clean.py")
    assert (done.returncode, done.stdout) == (0, "[]\n")
    assert done.stderr.startswith("Fixed link.py\nChecked 2 files")
    after = real.stat()
    assert (real.read_text(), link.is_symlink(), after.st_mode) == (FIXED, True, before.st_mode)
    assert after.st_ino != before.st_ino
    assert [path.name for path in real.parent.iterdir()] == ["a.py"]
    assert "Fixed" not in folder.check("--fix").stderr
    assert (folder.path / "clean.py").stat().st_mtime_ns == untouched.st_mtime_ns


def test_new_lines_end_as_their_neighbours_do(folder):
    folder.write({"a.py": LEAF_BUG.replace("\n", "\r\n"), "b.ipynb": notebook("1", LEAF_BUG)})
    assert folder.check("--fix").returncode == 0
    fixed = LEAF_BUG.replace("w.mul_", "with torch.no_grad():\n    w.mul_")
    assert folder.read("a.py") == fixed.replace("\n", "\r\n").encode()
    assert folder.read("b.ipynb") == notebook("1", fixed).encode()


def test_fixes_that_change_training_must_be_asked_for(folder):
    folder.write({"a.py": CARRIED})
    assert folder.check("--fix").returncode == 1
    assert folder.read("a.py") == CARRIED.encode()
    assert folder.check("--fix", "--unsafe-fixes").returncode == 0
    assert b".detach()" in folder.read("a.py")


@pytest.mark.git
def test_diff_changes_nothing_and_gives_a_patch_that_applies(folder):
    files = {"my code/a.py": BUG.rstrip().replace("\n", "\r\n"), "b.ipynb": notebook(BUG)}
    folder.write(files)
    done = folder.check("--diff")
    assert done.returncode == 1
    assert all(folder.read(name) == text.encode() for name, text in files.items())
    subprocess.run(["git", "apply", "-p0"], input=done.bytes, cwd=folder.path, check=True, capture_output=True)
    assert all(folder.read(name) == text.replace("y += 1", "y = y + 1").encode() for name, text in files.items())
    done = folder.check("--diff")
    assert (done.returncode, done.stdout) == (0, "")


def test_suppressed_ignored_and_read_only_code_is_left_alone(folder):
    files = {"a.py": BUG.replace("+= 1", "+= 1  # gradguard: ignore"), "b.py": LEAF_BUG, "c.py": BUG}
    folder.write(files)
    (folder.path / "c.py").chmod(0o444)
    done = folder.check("--fix", "--ignore", "leaf-write")
    assert all(folder.read(name) == text.encode() for name, text in files.items())
    assert done.stderr.startswith("gradguard: c.py: not fixed: it is read-only\n")
    assert done.returncode == 1


def test_a_fix_goes_to_the_file_that_needs_it_unless_that_is_excluded(folder):
    folder.write({"layers.py": BLOCK, "train.py": USES_BLOCK})
    assert folder.check("--fix", "--exclude", "layers.py").returncode == 1
    assert folder.read("layers.py") == BLOCK.encode()
    assert folder.check("--fix", "train.py").stderr.startswith("Fixed layers.py\n")
    assert b"inplace=True" not in folder.read("layers.py")


def test_standard_input_is_fixed_to_standard_output(folder):
    folder.write({"a.py": BUG})
    for given, fixed in [(BUG, FIXED), (CARRIED, CARRIED)]:
        done = folder.check("--fix", "--stdin-filename", "a.py", "-", stdin=given.encode("utf-8-sig"))
        assert done.bytes == fixed.encode("utf-8-sig")
        assert done.returncode == ("error[" in done.stderr) == (given == fixed)
    assert folder.read("a.py") == BUG.encode()


@pytest.mark.parametrize("flag", ["--fix", "--diff"])
def test_the_unsafe_fixes_that_were_left_out_are_counted(folder, flag):
    folder.write({"a.py": CARRIED, "b.py": CARRIED, "c.py": BUG})
    assert "Left out 2 fixes that change training" in folder.check(flag).stderr
    assert "Left out" not in folder.check(flag, "--unsafe-fixes").stderr


def test_a_hard_link_stays_and_a_killed_runs_temporary_file_goes(folder):
    folder.write({"a.py": BUG, ".gradguard-abcd_123": BUG, ".gradguard-in_use00": BUG, ".gradguard-notes.txt": ""})
    for name in (".gradguard-abcd_123", ".gradguard-notes.txt"):
        os.utime(folder.path / name, (0, 0))
    os.utime(folder.path / ".gradguard-in_use00", (time.time() + 3600,) * 2)
    os.link(folder.path / "a.py", folder.path / "twin.txt")
    assert folder.check("--fix").returncode == 0
    assert folder.read("a.py") == folder.read("twin.txt") == FIXED.encode()
    assert sorted(path.name for path in folder.path.glob(".g*")) == [".gradguard-in_use00", ".gradguard-notes.txt"]
