#!/usr/bin/env python3
"""Hold gradguard to its word on small programs. Needs torch.

    score_promises.py BENCH [--only PREFIX] [--kept 1.0]

BENCH/promises/NAME holds a program and a promise.json: "why", "evidence", and any of these.

    "squiggle": [[path, line], ...]   an error or a warning sits on one of these lines, or names it as a cause
    "rule": NAME                      ... and has this rule
    "quiet": true                     no error and no warning
    "no_error": true                  no error; a warning that states its assumption may stay
    "safe": [[path, line, column]]    the hover there says "is safe"
    "not_safe": [[path, line, column]]  the hover there does not
    "after_fix": [{"run": [script, args...], "prints": text}]
                                      after --fix the run prints this or, if it failed before, fails as it did
    "repaired": [{"run": ..., "prints": [text, ...]}]
                                      after --fix --unsafe-fixes the run prints one of these
    "same_under_run": true            `gradguard run main.py` prints and exits as `python main.py` does
    "read_only": [path]               files that are made read-only first
    "torch": "2.8"                    the release that the program is checked for, if not the installed one

Lines and columns count from 1. No hover may call a line safe that "squiggle" names first.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from editor import Editor
from product import COMMAND, alarms, check, describe, share

Promise = dict[str, Any]
CAUSES = ("write", "cause", "carried")
NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?")


def prepared(source: Path, root: Path, promise: Promise) -> Path:
    """A writable copy under a name that gives nothing away."""
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(source, root, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("promise.json"))
    for folder in (root, *(path for path in root.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    with (root / "pyproject.toml").open("a") as settings:
        if "torch" in promise:
            settings.write(f'\n[tool.gradguard]\ntorch-version = "{promise["torch"]}"\n')
    for name in promise.get("read_only", []):
        (root / name).chmod(0o444)
    return root


def outcome(root: Path, words: list[str], launcher: list[str] | None = None) -> tuple[bool, str]:
    """Whether it ran to its end; then what it printed, or else the start of its error."""
    done = subprocess.run(
        [*(launcher or [sys.executable, "-B"]), *words], cwd=root, capture_output=True, text=True, timeout=300
    )
    if done.returncode == 0:
        return True, done.stdout.strip()
    errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", done.stderr, re.MULTILINE)
    return False, errors[-1][:70] if errors else f"exit {done.returncode}"


def alike(a: str, b: str) -> bool:
    """The same words, and numbers that agree to a thousandth."""
    numbers = zip(map(float, NUMBER.findall(a)), map(float, NUMBER.findall(b)), strict=False)
    same_words = NUMBER.sub("#", a).split() == NUMBER.sub("#", b).split()
    return same_words and all(abs(x - y) <= 2e-4 + 1e-3 * abs(y) for x, y in numbers)


def broken_findings(root: Path, promise: Promise) -> Iterator[str]:
    findings = alarms(check(root, [root]))
    got = [describe(finding, root) for finding in findings]
    if (promise.get("quiet") and findings) or (
        promise.get("no_error") and any(f["severity"] == "error" for f in findings)
    ):
        yield f"false alarm: {got}"
    wanted = {(root / path, line) for path, line in promise.get("squiggle", [])}
    places = {
        (place["path"], place["line"])
        for finding in findings
        if promise.get("rule") in (None, finding["rule"])
        for place in (finding, *(other for other in finding["related"] if other["role"] in CAUSES))
    }
    if wanted and not wanted & places:
        yield f"missed: {got}"


def broken_hovers(root: Path, promise: Promise) -> Iterator[str]:
    asked = [(True, *at) for at in promise.get("safe", [])] + [(False, *at) for at in promise.get("not_safe", [])]
    for path, line in promise.get("squiggle", [])[:1]:
        text = (root / path).read_text().splitlines()[line - 1]
        if write := re.search(r"[-+*/]=|\b\w+_\(", text):
            asked.append((False, path, line, write.start() + 1))
    if not asked:
        return
    editor = Editor(root)
    try:
        for safe, path, line, column in asked:
            document = {"uri": (root / path).as_uri()}
            opened = {**document, "languageId": "python", "version": 0, "text": (root / path).read_text()}
            editor.tell("textDocument/didOpen", textDocument=opened)
            hover = editor.ask(
                "textDocument/hover", textDocument=document, position={"line": line - 1, "character": column - 1}
            )
            editor.tell("textDocument/didClose", textDocument=document)
            if bool(re.search(r"\bis safe\b", json.dumps(hover))) != safe:
                yield f"the hover at {path}:{line}:{column} {'does not say' if safe else 'says'} that it is safe"
    finally:
        editor.server.kill()


def broken_runs(source: Path, root: Path, promise: Promise) -> Iterator[str]:
    if promise.get("same_under_run") and outcome(root, ["main.py"]) != (
        got := outcome(root, ["main.py"], [*COMMAND, "run"])
    ):
        yield f"differs under `run`: {got[1][:100]}"
    if runs := promise.get("after_fix"):
        before = [outcome(root, run["run"]) for run in runs]
        subprocess.run([*COMMAND, "check", "--fix"], cwd=root, capture_output=True)
        for run, earlier in zip(runs, before, strict=True):
            ran, text = after = outcome(root, run["run"])
            if not (alike(text, run["prints"]) if ran else after == earlier):
                yield f"harmed by a safe fix: {run['run']} gives {text[:100]!r}"
    if runs := promise.get("repaired"):
        subprocess.run(
            [*COMMAND, "check", "--fix", "--unsafe-fixes"], cwd=prepared(source, root, promise), capture_output=True
        )
        for run in runs:
            ran, text = outcome(root, run["run"])
            if not ran or not any(alike(text, right) for right in run["prints"]):
                yield f"not repaired: {run['run']} gives {text[:100]!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX")
    parser.add_argument("--kept", type=float, default=1.0)
    args = parser.parse_args()
    sources = [path for prefix in args.only for path in sorted(args.bench.glob(f"promises/{prefix}*"))]
    if not sources:
        sys.exit("no programs selected")

    kept, total = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for source in sources:
            promise = json.loads((source / "promise.json").read_text())
            root = prepared(source, Path(scratch).resolve() / "project", promise)
            broken = [
                *broken_findings(root, promise),
                *broken_hovers(root, promise),
                *broken_runs(source, root, promise),
            ]
            for line in broken:
                print(f"{source.name}: {line}", flush=True)
            group = source.name.split("-")[0]
            kept[group] += not broken
            total[group] += 1
    print(
        f"kept {share(kept.total(), total.total())}:",
        ", ".join(f"{group} {kept[group]}/{total[group]}" for group in total),
    )
    return 0 if kept.total() >= args.kept * total.total() else 1


if __name__ == "__main__":
    sys.exit(main())
