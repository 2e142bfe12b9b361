"""Runs the labelled programs under `gradguard run`.

Prints how often it names the labelled line, and whether the correct programs compute exactly what they do unwatched.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.runtime.harness import named, run_folder

CORPUS = Path(__file__).resolve().parents[1] / "tests" / "corpus"
LABELS = {"saved-modified": "written at", "silent-write": "written at", "freed-graph": "needed by"}


def names_the_label(case: Path, truth: dict, silent_writes: bool) -> bool:
    outcome = run_folder(case / "bad", silent_writes=silent_writes)
    places = named(outcome.stderr, LABELS[truth["kind"]])[:1]
    if truth["kind"] == "freed-graph" and not named(outcome.stderr, "freed by"):
        return False
    return any(path == at["path"] and at["first"] <= line <= at["last"] for path, line in places for at in truth["at"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--silent-writes", action="store_true")
    args = parser.parse_args()
    passed: Counter[str] = Counter()
    total: Counter[str] = Counter()

    def count(figure: str, name: str, holds: bool) -> None:
        total[figure] += 1
        passed[figure] += holds
        if not holds:
            print(f"not {figure}: {name}")

    cases = sorted((CORPUS / "cases").iterdir())
    for case in cases:
        truth = json.loads((case / "truth.json").read_text())
        if truth["kind"] in LABELS and (args.silent_writes or truth["kind"] != "silent-write"):
            count(f"named, {truth['kind']}", case.name, names_the_label(case, truth, args.silent_writes))
    for folder in [*(case / "good" for case in cases), *sorted((CORPUS / "safe").iterdir())]:
        plain, watched = run_folder(folder, watched=False), run_folder(folder, silent_writes=args.silent_writes)
        name = str(folder.relative_to(CORPUS))
        same = (0, plain.stdout, plain.digests) == (watched.status, watched.stdout, watched.digests)
        count("same losses, gradients and output", name, same and plain.digests != "")
        count("no story", name, "gradguard:" not in watched.stderr)
    for figure in total:
        print(f"{figure}: {passed[figure]} of {total[figure]}")


if __name__ == "__main__":
    main()
