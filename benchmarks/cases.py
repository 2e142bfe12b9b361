"""Scores gradguard on the labelled programs: found on the right line, and silent on correct code.

    python -m benchmarks.cases [FOLDER ...]

Where a case's save and write both lie outside main.py, it is also tried without main.py, as a model file is in an
editor. A stray is a further squiggle in a failing program, away from the labelled lines; some are right, since PyTorch
stops at its first error.
"""

from __future__ import annotations

import argparse
import json
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.rules.finding import Finding
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from benchmarks.scorers.product import RAISED_LATER

CORPUS = Path(__file__).resolve().parents[1] / "tests" / "corpus"
LABELLED = [CORPUS / "cases", CORPUS / "safe", CORPUS / "fresh"]
FAILURES = {"bad": "missed", "alone": "missed without main.py", "good": "false alarm"}
_ENVIRONMENT = Environment()


@dataclass(frozen=True)
class Program:
    name: str
    role: str  # a key of FAILURES
    folder: Path
    truth: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    right: bool
    strays: int
    squiggles: list[str]
    internal_errors: list[str]


def programs(corpus: Path) -> list[Program]:
    """A folder with a truth.json is a case; any other with a main.py is a correct program."""
    found = []
    for folder in sorted({path.parent for name in ("truth.json", "main.py") for path in corpus.rglob(name)}):
        name = folder.relative_to(corpus.parent).as_posix()
        if (folder / "truth.json").exists():
            truth = json.loads((folder / "truth.json").read_text("utf-8"))
            found.append(Program(f"{name}/bad", "bad", folder / "bad", truth))
            if _stands_alone(folder, truth):
                found.append(Program(f"{name}/alone", "alone", folder / "bad", truth))
        elif not (folder.name == "bad" and (folder.parent / "truth.json").exists()):
            found.append(Program(name, "good", folder))
    return found


def _stands_alone(case: Path, truth: dict) -> bool:
    about = case / "case.json"
    in_model = about.exists() and json.loads(about.read_text("utf-8")).get("area") == "model"
    return in_model and "saved" in truth and all(place["path"] != "main.py" for place in truth["at"] + truth["saved"])


def score(program: Program) -> Score:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "program"
        shutil.copytree(program.folder, root)
        if program.role == "alone":
            root.chmod(0o755)
            (root / "main.py").unlink()
        workspace = Workspace(root, Settings(), _ENVIRONMENT)
        reports = [workspace.check(path) for path in sorted(root.rglob("*.py"))]
    alarms = {(f.place, f.rule): f for report in reports for f in report.findings if f.severity != "information"}
    labelled = [_is_labelled(finding, root, program.truth) for finding in alarms.values() if program.truth]
    return Score(
        not alarms if program.role == "good" else any(labelled),
        labelled.count(False) if program.role == "bad" else 0,
        [f"{f.place.path.relative_to(root)}:{f.place.line} {f.severity} {f.rule}" for f in alarms.values()],
        [run.internal_error for report in reports for run in report.runs if run.internal_error],
    )


def _is_labelled(finding: Finding, root: Path, truth: dict) -> bool:
    """A squiggle on a constructor points at the call through its `write` place."""
    others = [other.place for other in finding.related if truth["kind"] in RAISED_LATER or other.role == "write"]
    return any(
        place.path == root / at["path"] and at["first"] <= place.line <= at["last"]
        for place in (finding.place, *others)
        for at in truth["at"]
    )


def report(folders: list[Path]) -> None:
    right, total, strays = Counter(), Counter(), 0
    for program in (program for folder in folders for program in programs(folder)):
        result = score(program)
        right[program.role] += result.right
        total[program.role] += 1
        strays += result.strays
        if not result.right:
            print(f"{FAILURES[program.role]}: {program.name}", result.squiggles)
    bad, alone = (f"{right[role]}/{total[role]} ({right[role] / max(total[role], 1):.0%})" for role in ("bad", "alone"))
    print(
        f"{' and '.join(folder.name for folder in folders)}: found {bad}; without main.py {alone};"
        f" false alarms {total['good'] - right['good']}/{total['good']}; strays {strays}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, help="default: cases and safe together, then fresh")
    if folders := parser.parse_args().folders:
        return report([folder.resolve() for folder in folders])
    report(LABELLED[:2])
    report(LABELLED[2:])


if __name__ == "__main__":
    main()
