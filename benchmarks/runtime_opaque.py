"""Ten failing programs whose fault depends on configuration or data: how well each command finds the write.

`explain` is given the error that the program really raises. With --corpus, the labelled cases take their place.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.runtime.harness import named, run_folder  # noqa: E402


def programs(corpus: bool) -> Iterator[tuple[str, Path, set[str]]]:
    if not corpus:
        folder = ROOT / "tests" / "runtime" / "programs"
        for name, write in json.loads((folder / "writes.json").read_text()).items():
            yield name, folder / name, {write}
        return
    for path in sorted((ROOT / "tests" / "corpus" / "cases").glob("*/truth.json")):
        truth = json.loads(path.read_text())
        if truth["kind"] == "saved-modified":
            lines = {f"{at['path']}:{line}" for at in truth["at"] for line in range(at["first"], at["last"] + 1)}
            yield path.parent.name, path.parent / "bad", lines


def gradguard(folder: Path, *words: str, stdin: str = "") -> str:
    command = [sys.executable, "-m", "gradguard", *words]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:
        raise SystemExit(done.stderr)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each answer")
    args = parser.parse_args()
    rows = []
    for name, original, writes in programs(args.corpus):
        with tempfile.TemporaryDirectory() as scratch:  # as a project of its own
            folder = shutil.copytree(original, Path(scratch).resolve() / name)
            findings = json.loads(gradguard(folder, "check", "--format", "json", "."))
            alarms = {f"{each['path']}:{each['line']}" for each in findings if each["severity"] != "information"}
            found = {f"{path}:{line}" for path, line in named(run_folder(folder).stderr, "written at")}
            answer = gradguard(folder, "explain", stdin=run_folder(folder, watched=False).stderr)
        entries = re.findall(r"^\d+\. (.*)", answer, re.MULTILINE)
        rank = next((i for i, entry in enumerate(entries, 1) if writes & set(re.findall(r"\S+\.py:\d+", entry))), 0)
        rows.append((bool(alarms & writes), bool(found & writes), rank == 1, 1 <= rank <= 3))
        print(f"{name:36} check: {rows[-1][0]!s:6} run: {rows[-1][1]!s:6} explain: {rank or 'not listed'}")
        if args.verbose:
            print(f"{sorted(writes)}\n{answer}")
    labels = (
        "check shows it",
        "run names it",
        "explain has it first",
        "explain has it in the first three",
    )
    for label, column in zip(labels, zip(*rows, strict=True), strict=True):
        print(f"{label}: {sum(column)} of {len(rows)}")


if __name__ == "__main__":
    main()
