#!/usr/bin/env python3
"""Score gradguard on real library code.

score_libraries.py mutants BENCH [--found 0.75] [--alarms 0.03]   one-line edits, labelled by PyTorch
score_libraries.py shipped BENCH [--found 0.75]                   bugs that were released, then fixed
score_libraries.py working BENCH [--alarms 2]                     squiggles per 100,000 lines
score_libraries.py speed   BENCH [--times 15]                     CPU time over that of ast.parse
"""

from __future__ import annotations

import argparse
import ast
import csv
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from product import alarms, check, describe, points_at, share
from wheels import source_of


def mutated(text: str, edits: list[list[Any]]) -> str:
    lines = text.split("\n")
    for line, column, end_line, end_column, new in sorted(edits, reverse=True):
        lines[line - 1 : end_line] = [lines[line - 1][:column] + new + lines[end_line - 1][end_column:]]
    return "\n".join(lines)


def statement_at(path: Path, line: int) -> tuple[int, int]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
        if simple and node.lineno <= line <= node.end_lineno:
            return node.lineno, node.end_lineno
    return line, line


def mutants(args: argparse.Namespace) -> bool:
    """Each mutant is checked as a new file beside its original, so that its imports resolve."""
    by_release = defaultdict(list)
    for row in (args.bench / "mutants.jsonl").read_text().splitlines():
        by_release[(mutant := json.loads(row))["package"]].append(mutant)
    flagged, total = Counter(), Counter()
    for release, group in by_release.items():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(shutil.copytree(source_of(release), Path(scratch).resolve() / "source"))
            paths = []
            for number, mutant in enumerate(group):
                original = root / mutant["path"]
                paths.append(original.with_name(f"{original.stem.strip('_')}_v{number}.py"))
                paths[-1].write_text(mutated(original.read_text("utf-8"), mutant["edits"]), "utf-8")
            findings = alarms(check(root, paths))
            for mutant, path in zip(group, paths, strict=True):
                span = statement_at(path, mutant["line"])
                hit = any(points_at(f, path, *span, related=mutant["kind"] == "flag") for f in findings)
                breaks = mutant["verdict"] == "breaks"
                for key in (mutant["verdict"], *([mutant["scope"]] if breaks else [])):
                    flagged[key] += hit
                    total[key] += 1
                if hit != breaks:
                    word = "missed" if breaks else "false alarm"
                    print(f"{word}: {release} {mutant['path']}:{mutant['line']} {mutant['kind']} {mutant['edits']}")
    print(
        f"found {share(flagged['breaks'], total['breaks'])}"
        f" (saved in the same function {share(flagged['function'], total['function'])});"
        f" false alarms {share(flagged['harmless'], total['harmless'])}"
    )
    enough = flagged["breaks"] >= (args.found or 0.75) * total["breaks"]
    return enough and flagged["harmless"] <= (0.03 if args.alarms is None else args.alarms) * total["harmless"]


def shipped(args: argparse.Namespace) -> bool:
    rows = list(csv.DictReader((args.bench / "shipped.tsv").read_text().splitlines(), delimiter="\t"))
    hits = 0
    for row in rows:
        root = source_of(row["release"])
        path = root / row["path"]
        span = statement_at(path, int(row["line"]))
        related = row["kind"] == "forbidden-view"
        if any(points_at(f, path, *span, related=related) for f in alarms(check(root, [path]))):
            hits += 1
        else:
            print(f"missed: {row['release']} {row['path']}:{row['line']}: {row['note']}")
    print(f"found {share(hits, len(rows))}")
    return hits >= (args.found or 0.75) * len(rows)


def working_releases(bench: Path) -> list[Path]:
    return [source_of(release) for release in (bench / "working.txt").read_text().split()]


def working(args: argparse.Namespace) -> bool:
    lines = count = 0
    for root in working_releases(args.bench):
        lines += sum(path.read_bytes().count(b"\n") for path in root.rglob("*.py"))
        for finding in alarms(check(root, [root])):
            count += 1
            print(root.name, describe(finding, root), finding["message"][:120])
    rate = 100_000 * count / lines
    print(f"{count} squiggles in {lines:,} lines: {rate:.1f} per 100,000")
    return rate <= (2 if args.alarms is None else args.alarms)


def speed(args: argparse.Namespace) -> bool:
    """Cold, in one process: GRADGUARD_NO_CACHE is set, in case a cache exists."""
    os.environ["GRADGUARD_NO_CACHE"] = "1"
    parsing = checking = 0.0
    for root in working_releases(args.bench):
        start = time.process_time()
        for path in root.rglob("*.py"):
            ast.parse(path.read_bytes())
        parsing += time.process_time() - start
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        check(root, [root], "--jobs", "1")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        checking += after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{checking:.0f} CPU s, {checking / parsing:.1f} times ast.parse; peak {after.ru_maxrss // 1024} MiB")
    return checking <= args.times * parsing


def main() -> int:
    measures = {measure.__name__: measure for measure in (mutants, shipped, working, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--found", type=float)
    parser.add_argument("--alarms", type=float)
    parser.add_argument("--times", type=float, default=15)
    args = parser.parse_args()
    return 0 if measures[args.measure](args) else 1


if __name__ == "__main__":
    sys.exit(main())
