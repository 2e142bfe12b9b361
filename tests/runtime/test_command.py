"""`gradguard run` beside `python`, in real processes."""

import os
import subprocess
import sys

import pytest

GRADGUARD = ("-m", "gradguard", "run")

INTROSPECTION = """
import atexit, pickle, sys
class Kept: pass
atexit.register(lambda: print(len(pickle.dumps(Kept()))))
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, sorted(globals()), input())
sys.exit(3)
"""

FAILING = """
import torch
y = torch.ones(3, requires_grad=True).exp()
y += 1
y.sum().backward()
"""

THREADS = """
import sys, torch
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
w = torch.rand(4, 4, requires_grad=True)
count = torch.zeros(3)
def work(i):
    graphs = [w.sin() for _ in range(20)]
    for _ in range(20):
        count[i] += 1
        count.detach()[i].mul_(1)
with ThreadPoolExecutor() as pool:
    list(pool.map(work, range(3)))
print(count)
"""


@pytest.fixture
def python(tmp_path):
    def python(*words):
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=environment, input="typed\n", capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    return python


@pytest.mark.parametrize("target", [["app/__main__.py"], ["-m", "app"], ["app"]])
def test_runs_as_python_would(python, tmp_path, target):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(INTROSPECTION)
    words = [*target, "-h", "--", "--silent-writes", "-m", "two words"]
    plain = python(*words)
    assert plain[0] == 3
    assert python(*GRADGUARD, *words) == plain


@pytest.mark.parametrize(
    "source",
    [
        b"def f():\n    1 / 0\ntry:\n    f()\nfinally:\n    raise KeyError('k')\n",
        b"print('a'\n",
        b"raise SystemExit('message')\n",
        b"\xef\xbb\xbfprint('bom')\r\n",
        b"# coding: latin-1\nprint(ascii('\xe9'))\n",
    ],
)
def test_same_output_and_status(python, tmp_path, source):
    (tmp_path / "train.py").write_bytes(source)
    assert python(*GRADGUARD, "train.py") == python("train.py")


@pytest.mark.parametrize(("words", "status"), [([], 2), (["-m"], 2), (["absent.py"], 2), (["-m", "absent"], 1)])
def test_nothing_to_run(python, words, status):
    code, _, stderr = python(*GRADGUARD, *words)
    assert (code, stderr.count("\n")) == (status, 1)


def test_the_traceback_is_pythons_and_the_story_follows(python, tmp_path):
    heavy = "{'torch', 'jedi', 'libcst', 'pygls'}"
    report = f"import sys; print({heavy} & set(sys.modules))"
    (tmp_path / "train.py").write_text(f"{report}\nimport torch\n{report}{FAILING}")
    status, stdout, stderr = python(*GRADGUARD, "train.py")
    traceback, _, story = stderr.partition("\ngradguard: ")
    assert (status, stdout, traceback) == python("train.py")
    assert stdout == "set()\n{'torch'}\n"
    assert "written at train.py:6" in story


def test_importing_gradguard_loads_no_torch(python):
    assert python("-c", "import sys, gradguard; gradguard.watch; print('torch' in sys.modules)")[1] == "False\n"


# Not in the forking harness: PyTorch's own threads can crash in a child of a process that has run a backward.
@pytest.mark.parametrize("flags", [[], ["--silent-writes"]])
def test_threads_that_share_tensors(python, tmp_path, flags):
    (tmp_path / "train.py").write_text(THREADS)
    assert python(*GRADGUARD, *flags, "train.py") == (0, "tensor([20., 20., 20.])\n", "")
