"""Runs one script twice, in the interpreter and in Python, to compare what it leaves in `result`."""

import ast
import importlib.util
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest
from gradguard.analysis.entries import Entry
from gradguard.analysis.running import execute
from gradguard.interpreter.machine import Machine
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import to_data
from gradguard.project.files import Files
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

# Some libraries exit when the command returns, and Hydra looks for its caller's file as `__main__`.
PRINT_RESULT = """
import atexit, os, sys
sys.argv.pop(0)
__file__ = sys.argv[0]
atexit.register(lambda: print(repr(result)))
exec(compile(open(__file__).read(), __file__, "exec"))
"""


@dataclass
class Outcome:
    m: Machine

    @property
    def value(self):
        return self.m.home.find(self.m, "result")

    @property
    def result(self):
        return to_data(self.m, self.value)

    @property
    def alternatives(self):
        return [" ".join(alternative.arguments) for alternative in invocation_of(self.m).alternatives]

    @property
    def complaints(self):
        return invocation_of(self.m).complaints

    @property
    def gaps(self):
        return [gap.reason for gap in self.m.gaps]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def interpret(root, files, *arguments):
    write(root, files)
    entry = Entry(root / "main.py", "script", arguments=arguments, folder=root)
    execution = execute(Files(root, Settings(), Environment()), entry, lambda: None)
    assert not execution.run.internal_error, execution.run.internal_error
    return Outcome(execution.start.m)


def run_python(root, *arguments):
    command = [sys.executable, "-B", "-c", PRINT_RESULT, str(root / "main.py"), *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return ast.literal_eval(done.stdout.splitlines()[-1])


def assert_agrees(root, files, *arguments, needs=None):
    if needs and not importlib.util.find_spec(needs):
        pytest.skip(f"{needs} is not installed")
    outcome = interpret(root, files, *arguments)
    interpreted, real = repr(outcome.result), repr(run_python(root, *arguments))
    assert interpreted == real, f"\n{interpreted}\n{real}"
    assert not outcome.complaints, outcome.complaints
    return outcome
