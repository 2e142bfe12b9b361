"""Applies the safe fixes to a project, and has PyTorch say whether any launch of it was harmed."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.fixes import fix_all
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from tests.differential.judge import UNRELATED, kind_of
from tests.fixes.harness import apply
from tests.harm.reference import difference, run

_ENVIRONMENT = Environment()


@dataclass(frozen=True)
class Verdict:
    outcome: str  # "repaired", "partly repaired", "harmed", "no fix", or "discarded"
    reason: str = ""
    fixed: dict | None = None


def safely_fixed(files):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        workspace = Workspace(root, Settings(), _ENVIRONMENT)
        edits = fix_all(workspace, [root / name for name in files], unsafe=False, wanted=lambda finding: True)
    return {name: apply(text, edits.get(root / name, [])) for name, text in files.items()}


def judge(project, fix=safely_fixed):
    """Only a project that fails, and has a meaning to compare with, is judged."""
    files, first = project.files, project.launches[0]
    failure = run(files, first)
    if not isinstance(failure, Exception) or kind_of(failure) == UNRELATED:
        return Verdict("discarded")
    # A writable leaf has no gradient to be trained by, so as few as possible are made so.
    for writable in ((), *([number] for number in range(6)), range(sys.maxsize)):
        reading = {"as_meant": True, "writable_leaves": writable}
        if not isinstance(meant := run(files, first, **reading), Exception):
            break
    else:
        return Verdict("discarded")
    fixed, outcome = fix(files), "repaired"
    if fixed == files:
        return Verdict("no fix")
    for launch in project.launches:
        if isinstance(expected := meant if launch is first else run(files, launch, **reading), Exception):
            continue
        actual = run(fixed, launch)
        if isinstance(actual, Exception) and kind_of(actual) != UNRELATED:
            if not isinstance(run(files, launch), Exception):
                return Verdict("harmed", f"{launch} worked, and now raises {actual}", fixed)
            outcome, actual = "partly repaired", run(fixed, launch, **reading)
        reason = repr(actual) if isinstance(actual, Exception) else difference(expected, actual)
        if reason:
            return Verdict("harmed", f"{launch}: {reason}", fixed)
    return Verdict(outcome, fixed=fixed)
