"""Applies the safe fixes to random faulty projects, and has real PyTorch judge each result.

    python -m benchmarks.harm --programs 10000 --seed 1

Exits 1 if any is harmed.
"""

from __future__ import annotations

import argparse
import difflib
import gc
import itertools
import sys
from collections import Counter

from tests.differential.vocabulary import table_calls
from tests.harm.judge import judge
from tests.harm.projects import project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many, not counting the discarded")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the project to start from")
    args = parser.parse_args()
    table_calls()
    gc.freeze()  # so that no collection walks through torch's own objects
    outcomes, discarded = Counter[str](), 0
    for number in itertools.count(args.first):
        verdict = judge(drawn := project(args.seed, number))
        if verdict.outcome == "discarded":
            discarded += 1
            continue
        outcomes[verdict.outcome] += 1
        if verdict.outcome == "harmed":
            print(f"project {number} was harmed: {verdict.reason}")
            for name, text in drawn.files.items():
                print(
                    f"# {name}", *difflib.Differ().compare(text.split("\n"), verdict.fixed[name].split("\n")), sep="\n"
                )
        if outcomes.total() % 500 == 0:
            print(f"so far: {dict(outcomes)}", flush=True)
        if outcomes.total() == args.programs:
            break
    counts = ", ".join(f"{outcomes[name]} {name}" for name in ("repaired", "partly repaired", "no fix", "harmed"))
    print(f"{outcomes.total()} faulty projects ({discarded} more discarded): {counts}")
    return int(outcomes["harmed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
