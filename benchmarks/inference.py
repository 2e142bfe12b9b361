"""What jedi's inference gains and costs: checks each folder, and compares each file's plan before and after it.

    python -m benchmarks.inference FOLDER... [--every N] [--python ENVIRONMENT]

A write is followed if some run knows the tensor that it hits. The cost includes the runs that the answers lead to.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from gradguard.analysis import Workspace
from gradguard.analysis.inquiry import Inquiries
from gradguard.analysis.planning import Plan
from gradguard.analysis.verdict import line_of
from gradguard.cli.workers import relax_collector
from gradguard.project.evidence import Evidence
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings
from gradguard.stories.lines import Line


def squiggles(plan: Plan) -> set[Line]:
    return {line_of(story) for story in plan.stories() if story.severity != "information"}


def followed(plan: Plan) -> set[Line]:
    return {line for outcome in plan.ran.values() for line in outcome.lines.written if line[0] == plan.path}


def measure(root: Path, every: int, python: Path | None) -> Counter[str]:
    counts, revise, infer = Counter[str](), Inquiries.revise, Evidence._infer

    def counted(*arguments: object) -> object:
        counts["questions"] += 1
        return infer(*arguments)

    def compared(inquiries: Inquiries, plan: Plan, may_ask: bool) -> None:
        before, known, started = squiggles(plan), followed(plan), time.process_time()
        revise(inquiries, plan, may_ask)
        counts["asking"] += time.process_time() - started
        after = squiggles(plan)
        for change, lines in (("added", after - before), ("withdrawn", before - after)):
            counts[change] += len(lines)
            for path, line in sorted(lines):
                print(f"  {change}: {path}:{line}")
        counts["followed"] += len(followed(plan) - known)

    workspace, started = Workspace(root, Settings(), Environment(python)), time.process_time()
    with patch.object(Inquiries, "revise", compared), patch.object(Evidence, "_infer", counted):
        for path in sorted(root.rglob("*.py"))[::every]:
            workspace.check(path)
    counts["checking"] = time.process_time() - started - counts["asking"]
    return counts


def describe(counts: Counter[str]) -> str:
    return (
        f"{counts['questions']} questions; {counts['followed']} more writes followed; {counts['added']} findings added"
        f" and {counts['withdrawn']} withdrawn; {counts['asking']:.1f} s,"
        f" {counts['asking'] / counts['checking']:.0%} more CPU time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    parser.add_argument("--python", type=Path)
    args = parser.parse_args()
    relax_collector()
    total = Counter[str]()
    for folder in args.folders:
        total.update(counts := measure(folder.resolve(), args.every, args.python))
        print(f"{folder.name}: {describe(counts)}", flush=True)
    print(f"in all: {describe(total)}")


if __name__ == "__main__":
    main()
