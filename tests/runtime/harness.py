"""Runs a program in a forked child, which spares each one the import of torch."""

import hashlib
import os
import random
import re
import runpy
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy
import torch
import torch._dynamo  # optimizers import it on first use
from gradguard.runtime.launch import run_program


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str
    digests: str  # of the bytes of each backward's losses and gradients


def named(stderr, label):
    """The places that follow a label such as "written at"."""
    return [(path, int(line)) for path, line in re.findall(rf"^  {label} (\S+):(\d+)", stderr, re.MULTILINE)]


def run_folder(folder, *, watched=True, silent_writes=False):
    """Runs `folder/main.py`, seeded, in that folder."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("stdout", "stderr", "digests")]
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            status = 1
            try:
                sys.stdout, sys.stderr, digests = (file.open("w", buffering=1) for file in files)
                status = _run_here(folder, watched, silent_writes, digests)
            finally:
                os._exit(status)
        return Outcome(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), *(file.read_text() for file in files))


def _run_here(folder, watched, silent_writes, digests):
    os.chdir(folder)
    sys.dont_write_bytecode = True
    sys.excepthook = sys.__excepthook__
    warnings.showwarning = lambda *details: print(warnings.formatwarning(*details[:4]), file=sys.stderr)
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    _record_backwards(digests)
    try:
        if watched:
            return run_program("main.py", [], is_module=False, silent_writes=silent_writes)
        sys.path[0], sys.argv = str(folder), ["main.py"]
        runpy.run_path(str(folder / "main.py"), run_name="__main__")
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _record_backwards(digests):
    engine = torch.autograd.Variable._execution_engine

    def run_backward(roots, *args, **kwargs):
        returned = engine.run_backward(roots, *args, **kwargs)
        if type(roots[0]) is not torch.Tensor:  # the compiler, tracing
            return returned
        with torch._C.DisableTorchFunction():
            for tensor in (*roots, *(returned or ()), *_leaf_gradients(roots)):
                if tensor is not None and torch._C._has_storage(tensor.to_dense()):
                    values = repr(tensor.detach().to_dense().tolist())
                    print(hashlib.sha256(values.encode()).hexdigest(), file=digests)
        return returned

    # As a part of Python, its frame is not taken for one of the program's.
    run_backward.__code__ = run_backward.__code__.replace(co_filename="<frozen harness>")
    methods = {name: getattr(engine, name) for name in ("queue_callback", "is_checkpoint_valid")}
    torch.autograd.Variable._execution_engine = SimpleNamespace(run_backward=run_backward, **methods)


def _leaf_gradients(roots):
    seen, todo = set(), [root.grad_fn for root in roots]
    while todo:
        node = todo.pop()
        if node is not None and node not in seen:
            seen.add(node)
            todo += [child for child, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable.grad
