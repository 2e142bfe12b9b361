"""Small programs, and a way to run the real command on them."""

import contextlib
import json
import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "gradguard"]

BUG = """\
import torch

x = torch.ones(3, requires_grad=True)
y = x.sigmoid()
y += 1
y.sum().backward()
"""
FIXED = BUG.replace("y += 1", "y = y + 1")
LEAF_BUG = "import torch\n\nw = torch.ones(3, requires_grad=True)\nw.mul_(2)\n"
BROKEN = "def f(:\n"


def environment(**extra):
    # Without bytecode files, each of the many runs would compile gradguard again.
    unset = ("NO_COLOR", "FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in unset} | {"PYTHONUTF8": "1"} | extra


def notebook(*cells, **dump):
    """A string is a code cell; a dictionary is taken as it is."""
    code = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    cells = [code | {"source": cell.splitlines(True)} if isinstance(cell, str) else cell for cell in cells]
    document = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | dump) + "\n"


def markdown(text):
    return {"cell_type": "markdown", "metadata": {}, "source": [text]}


def when_it_reads(process, pipe):
    """The writing end of a named pipe, once the process is waiting on the other."""
    while process.poll() is None:
        with contextlib.suppress(OSError):
            return open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
        time.sleep(0.02)
    raise AssertionError(f"{pipe} was never read")


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.path / name).read_bytes()

    def run(self, *words, stdin=b"", cwd=".", env=None, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            cwd=self.path / cwd,
            input=stdin,
            env=environment(**env or {}),
            capture_output=True,
            timeout=120,
            **options,
        )
        done.bytes = done.stdout
        done.stdout = done.stdout.decode(errors="replace").replace(os.linesep, "\n")
        done.stderr = done.stderr.decode().replace(os.linesep, "\n")
        assert "Traceback" not in done.stderr, done.stderr
        assert "internal error" not in done.stderr, done.stderr
        return done

    def check(self, *words, **options):
        return self.run("check", *words, **options)

    def findings(self, *words, **options):
        return json.loads(self.check("--format", "json", *words, **options).stdout)

    def paths(self, *words, **options):
        return [finding["path"] for finding in self.findings(*words, **options)]
