"""Runs one script twice, in the interpreter and in Python, to compare what it leaves in `result`."""

import ast
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from gradguard.analysis.entries import Entry
from gradguard.analysis.running import execute
from gradguard.interpreter.machine import Machine
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.python.constants import to_data
from gradguard.project.files import Files
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

PRINT_RESULT = "import runpy, sys; sys.argv.pop(0); print(repr(runpy.run_path(sys.argv[0], {}, '__main__')['result']))"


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


def assert_agrees(root, files, *arguments):
    outcome = interpret(root, files, *arguments)
    assert repr(outcome.result) == repr(run_python(root, *arguments))
    assert outcome.complaints == []
    return outcome
