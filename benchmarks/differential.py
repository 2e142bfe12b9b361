"""Compares gradguard with real PyTorch on random programs.

    python -m benchmarks.differential --programs 20000 --seed 1

Exits 1 if a program that runs gets an `error`, if under 98% of the failing ones are found, or on an internal error.
"""

from __future__ import annotations

import argparse
import gc
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from tests.differential.judge import DISAGREEMENTS, RUNS, compare
from tests.differential.sampling import comparisons
from tests.differential.shrinking import shrink
from tests.differential.vocabulary import table_calls

ENOUGH = 0.98


def shrink_file(path: Path) -> None:
    text = shrink(path.read_text("utf-8"))
    comparison = compare(text)
    notes = [f"torch: {comparison.kind} {comparison.message}"]
    notes += [f"line {f.place.line}: {f.severity} {f.rule}: {f.message}" for f in comparison.findings]
    path.write_text(text + "".join(f"# {line}\n" for line in "\n".join(notes).splitlines()), encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many, not counting the discarded")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="write shrunk disagreements into this folder")
    parser.add_argument("--most", type=int, default=20, help="how many of each sort of disagreement to write")
    parser.add_argument("--sorts", nargs="+", choices=DISAGREEMENTS, default=DISAGREEMENTS, help="which to write")
    args = parser.parse_args()
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)

    outcomes, kinds, found, disagreements = Counter(), Counter(), Counter(), []
    # Done before the workers start, so that they share it and no collection walks through torch's own objects.
    table_calls()
    gc.freeze()
    with Pool(args.jobs) as pool:
        for text, comparison in comparisons(args.programs, args.seed, partial(pool.imap, chunksize=10)):
            outcome = comparison.outcome
            outcomes[outcome] += 1
            kinds[comparison.kind] += outcome != "discarded"
            found[comparison.kind] += outcome.startswith("found")
            if args.out and outcome in args.sorts and outcomes[outcome] <= args.most:
                disagreements.append(path := args.out / f"{outcome}-{outcomes[outcome]}.py")
                path.write_text(text, encoding="utf-8")
            if outcomes.total() % 1000 == 0:
                print(f"so far: {dict(outcomes)}", file=sys.stderr)

        running = kinds.pop(RUNS, 0)
        failing, hits = kinds.total(), found.total()
        warned = sum(count for outcome, count in outcomes.items() if "warning" in outcome)
        print(f"programs: {running + failing} ({failing} fail, {running} run; {outcomes['discarded']} more discarded)")
        print(f"failing programs found: {hits}/{failing} ({hits / max(failing, 1):.2%})")
        print(f"  only under another rule than PyTorch's first error: {outcomes['found-as-another-rule']}")
        for kind, count in (+kinds).most_common():
            print(f"  {kind}: {found[kind]}/{count}")
        print(f"programs that run, with an error: {outcomes['false-error']}/{running}")
        print(f"programs that run, with a warning: {warned}/{running}")
        print(f"  that fail when their tests on data come out otherwise: {outcomes['warning-for-other-data']}")
        print(f"  on a definition that was analysed on its own: {outcomes['warning-for-other-callers']}")
        print(f"  others: {outcomes['false-warning']}")
        print(f"internal errors: {outcomes['internal-error']}", flush=True)

        pool.map(shrink_file, disagreements, chunksize=1)
    return int(hits < ENOUGH * failing or outcomes["false-error"] > 0 or outcomes["internal-error"] > 0)


if __name__ == "__main__":
    sys.exit(main())
