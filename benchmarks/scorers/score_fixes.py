#!/usr/bin/env python3
"""Apply gradguard's fixes to each failing program, then let real PyTorch judge. Needs torch.

    score_fixes.py BENCH [--repaired 0.7] [--runs 0.85]

Repaired: after `--fix --unsafe-fixes` the program runs clean, and its losses and gradients equal
those the author meant or those of the case's good/ program. Some cases have several right fixes
with different numbers, so programs that run clean are counted too. Harmed: after `--fix` alone
the program runs with other numbers, hides the error, or fails in a way unrelated to autograd.
"""

from __future__ import annotations

import argparse
import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

from oracle import digest, forked, verdict
from product import check, share

Digest = list[list[float]] | None


def numbers(folder: Path, snapshots: bool = False) -> Digest:
    result: Digest = forked(lambda: digest(folder.resolve(), snapshots))
    return result


def close(a: Digest, b: Digest) -> bool:
    """Equal step by step, in any order: a fix may swap two backward calls."""
    if a is None or b is None or len(a) != len(b):
        return False
    pairs = (pair for x, y in zip(sorted(a), sorted(b), strict=True) for pair in zip(x, y, strict=True))
    return all(math.isclose(x, y, rel_tol=1e-3, abs_tol=1e-5) for x, y in pairs)


def sources(folder: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(folder.rglob("*.py"))]


def outcome(case: Path, fixed: Path) -> str:
    if sources(fixed) == sources(case / "bad"):
        return "no fix"
    kind = verdict(fixed)["kind"]
    if kind == "silent-write" != json.loads((case / "truth.json").read_text())["kind"]:
        return "broken"
    if kind != "clean":
        return "broken" if kind == "unrelated" else "still fails"
    result = numbers(fixed)
    right = close(result, numbers(case / "good")) or close(result, numbers(case / "bad", snapshots=True))
    return "repaired" if right else "runs with other numbers"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--repaired", type=float, default=0.7)
    parser.add_argument("--runs", type=float, default=0.85)
    args = parser.parse_args()
    cases = sorted(args.bench.glob("cases/*"))
    if not cases:
        sys.exit("no cases")

    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        for mode, flags in {"safe": ["--fix"], "all": ["--fix", "--unsafe-fixes"]}.items():
            root = Path(scratch).resolve() / mode
            for number, case in enumerate(cases):
                shutil.copytree(case / "bad", root / f"p{number}", copy_function=shutil.copyfile)
            for folder in (path for path in root.rglob("*") if path.is_dir()):
                folder.chmod(0o755)
            check(root, [root], *flags)
            outcomes[mode] = [outcome(case, root / f"p{number}") for number, case in enumerate(cases)]

    harmed = 0
    for case, safe, full in zip(cases, outcomes["safe"], outcomes["all"], strict=True):
        if safe in ("broken", "runs with other numbers"):
            harmed += 1
            print(f"harmed by a safe fix: {case.name}: {safe}")
        elif full != "repaired":
            print(f"{full}: {case.name}")
    repaired = outcomes["all"].count("repaired")
    runs = repaired + outcomes["all"].count("runs with other numbers")
    print(f"repaired {share(repaired, len(cases))}; runs clean {share(runs, len(cases))}; harmed {harmed}")
    enough = repaired >= args.repaired * len(cases) and runs >= args.runs * len(cases)
    return 0 if enough and not harmed else 1


if __name__ == "__main__":
    sys.exit(main())
