#!/usr/bin/env python3
"""Score gradguard on real training repositories, with their usual packages installed.

    score_repositories.py list    BENCH                               commands that clone what is still missing
    score_repositories.py bugs    BENCH [--found 0.9]                 reported and planted bugs, one file at a time
    score_repositories.py working BENCH [--alarms 1]                  squiggles in repositories that train
    score_repositories.py speed   BENCH [--cold 30] [--warm 6]        CPU time over that of ast.parse
    score_repositories.py typing  BENCH [--median 0.15] [--worst 1]   edit to squiggle, over `import torch`

BENCH/repositories.jsonl has a line for each. A planted bug is an edit: [start, end, text] by character.
For each bug that is missed, `gradguard why` must answer "unknown", with a reason. See repositories.py.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import time
import timeit
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from editor import Editor
from product import COMMAND, RAISED_LATER, Finding, alarms, check, describe, points_at, share
from repositories import environment, git_directory, tree_of

Row = dict[str, Any]


def rows(args: argparse.Namespace) -> list[Row]:
    found = map(json.loads, (args.bench / "repositories.jsonl").read_text().splitlines())
    return [row for row in found if args.only.lower() in row["repository"].lower()]


def trees(args: argparse.Namespace, working: bool = False) -> Iterator[tuple[Row, Path]]:
    for row in rows(args):
        if row["working"] or not working:
            yield row, tree_of(row["repository"], row["commit"])


def squiggles(root: Path, path: Path, *flags: str) -> list[Finding]:
    findings = alarms(check(root, [path], "--python", str(environment()), *flags))
    return [finding for finding in findings if finding["rule"] != "invalid-syntax"]


def edited(text: str, bug: Row) -> str:
    for start, end, new in sorted(bug.get("edits", []), reverse=True):
        text = text[:start] + new + text[end:]
    return text


@contextlib.contextmanager
def planted(root: Path, bug: Row) -> Iterator[None]:
    original = (root / bug["path"]).read_bytes()
    try:
        if "edits" in bug:
            (root / bug["path"]).write_bytes(edited(original.decode(), bug).encode())
        yield
    finally:
        (root / bug["path"]).write_bytes(original)


def hit(root: Path, bug: Row) -> Finding | None:
    for finding in squiggles(root, root / bug["path"]):
        for at in bug["at"]:
            there = points_at(finding, root / at["path"], at["line"], at["line"], related=bug["kind"] in RAISED_LATER)
            if there and finding["cell"] == at.get("cell"):
                return finding
    return None


def admits_it(root: Path, at: Row) -> bool:
    command = [*COMMAND, "why", f"{at['path']}:{at['line']}", "--format", "json", "--python", str(environment())]
    printed = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    answer = json.loads(printed) if printed.startswith("{") else {}
    return answer.get("verdict") == "unknown" and bool(answer.get("reasons"))


def missing(args: argparse.Namespace) -> bool:
    names = [row["repository"] for row in rows(args) if not git_directory(row["repository"]).exists()]
    for name in names:
        print(shlex.join(["git", "clone", "--bare", f"https://github.com/{name}.git", str(git_directory(name))]))
    print(f"# {len(names)} still to be brought")
    return not names


def bugs(args: argparse.Namespace) -> bool:
    found, total, silent = Counter(), Counter(), 0
    for row, root in trees(args):
        for bug in row["bugs"]:
            origin = "planted" if "edits" in bug else "reported"
            total[origin] += 1
            with planted(root, bug):
                if hit(root, bug):
                    found[origin] += 1
                    continue
                admitted = admits_it(root, bug["at"][0])
            silent += not admitted
            place = f"{row['repository']} {bug['at'][0]['path']}:{bug['at'][0]['line']}"
            print(f"missed{'' if admitted else ' with no reason given'}: {place}: {bug['why']}", flush=True)
    parts = "; ".join(f"{origin} {share(found[origin], total[origin])}" for origin in sorted(total))
    print(f"found {share(found.total(), total.total())}: {parts}; missed with no reason given {silent}")
    return found.total() >= args.found * total.total() and not silent


def working(args: argparse.Namespace) -> bool:
    count = repositories = 0
    for row, root in trees(args, working=True):
        repositories += 1
        for finding in squiggles(root, root):
            if not any(points_at(finding, root / path, line, line) for path, line in row["real"]):
                count += 1
                print(row["repository"], describe(finding, root), finding["message"][:120], flush=True)
    print(f"{count} squiggles that are not known bugs, in {repositories} repositories")
    return count <= args.alarms


def speed(args: argparse.Namespace) -> bool:
    def cpu(root: Path) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        squiggles(root, root, "--jobs", "1")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    warnings.simplefilter("ignore")
    environment()
    parsing = cold = warm = 0.0
    for row, root in trees(args, working=True):
        start = time.process_time()
        for path in root.rglob("*.py"):
            with contextlib.suppress(SyntaxError):
                ast.parse(path.read_bytes())
        parsing += time.process_time() - start
        os.environ["GRADGUARD_NO_CACHE"] = "1"
        cold += (first := cpu(root))
        del os.environ["GRADGUARD_NO_CACHE"]
        cpu(root)
        warm += (again := cpu(root))
        print(f"{row['repository']}: {first:.1f} s, then {again:.1f} s", flush=True)
    print(f"{cold:.0f} CPU s: {cold / parsing:.0f} times ast.parse cold, {warm / parsing:.0f} times on a second run")
    return cold <= args.cold * parsing and warm <= args.warm * parsing


def wait_for_squiggle(root: Path, bug: Row, finding: Finding) -> float:
    """The file has been open for a while, and then the bug is typed."""
    uri, text = (root / bug["path"]).as_uri(), (root / bug["path"]).read_bytes().decode()
    editor = Editor(root, python=str(environment()))
    try:
        editor.tell(
            "textDocument/didOpen", textDocument={"uri": uri, "languageId": "python", "version": 0, "text": text}
        )
        editor.settle(4)
        start = time.perf_counter()
        editor.tell(
            "textDocument/didChange",
            textDocument={"uri": uri, "version": 1},
            contentChanges=[{"text": edited(text, bug)}],
        )
        editor.squiggles(finding["path"].as_uri(), finding["line"] - 1, True)
        return time.perf_counter() - start
    finally:
        editor.server.kill()


def typing(args: argparse.Namespace) -> bool:
    unit = min(
        timeit.repeat(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True), number=1, repeat=3)
    )
    waits = []
    for row, root in trees(args, working=True):
        for bug in (bug for bug in row["bugs"] if bug["path"].endswith(".py")):
            with planted(root, bug):
                finding = hit(root, bug)
            if finding:
                waits.append(wait_for_squiggle(root, bug, finding))
                print(f"{row['repository']} {bug['path']}: {waits[-1] * 1000:.0f} ms", flush=True)
    median, worst = statistics.median(waits), max(waits)
    print(
        f"edit to squiggle over import torch ({unit:.1f} s):"
        f" median {median / unit:.2f}, worst {worst / unit:.2f}; {len(waits)} bugs"
    )
    return median <= args.median * unit and worst <= args.worst * unit


def main() -> int:
    measures = {"list": missing, "bugs": bugs, "working": working, "speed": speed, "typing": typing}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--only", default="", help="part of a repository's name")
    for name, default in {"found": 0.9, "alarms": 1, "cold": 30, "warm": 6, "median": 0.15, "worst": 1}.items():
        parser.add_argument(f"--{name}", type=float, default=default)
    args = parser.parse_args()
    return 0 if measures[args.measure](args) else 1


if __name__ == "__main__":
    sys.exit(main())
