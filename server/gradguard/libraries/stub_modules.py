"""Models that are easiest said in Python: the interpreter runs the files in stubs/."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module
from gradguard.interpreter.outline import Outline
from gradguard.interpreter.values import Value
from gradguard.source.files import read_source

STUBS = Path(__file__).with_name("stubs")


@cache
def _outline(name: str) -> Outline:
    return Outline(read_source(STUBS / f"{name}.py"), "stub")


def stub(m: Machine, name: str) -> Value:
    outline = _outline(name)
    if outline.source.path not in m.modules:
        m.modules[outline.source.path] = Module(outline, name)
    return m.modules[outline.source.path]
