#!/usr/bin/env python3
"""Drive `gradguard server` as an editor does, in a real 1,800-line model file. Needs torch.

    score_editor.py [--times 15]

Checks squiggle, hover and quick fix, then times edits. An edit must be answered (median, debounce
included) within --times the cost of ast.parse on the file, and the first squiggle must come sooner
than `import torch` finishes.
"""

from __future__ import annotations

import argparse
import ast
import json
import statistics
import subprocess
import sys
import time
import timeit

from editor import Editor
from wheels import source_of

RELEASE, FILE = "transformers==4.57.1", "transformers/models/bert/modeling_bert.py"
BLOCK = """

class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        gate = torch.sigmoid(self.project(x))
        {write}
        return gate
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--times", type=float, default=15)
    args = parser.parse_args()
    root = source_of(RELEASE)
    uri, original = (root / FILE).as_uri(), (root / FILE).read_text("utf-8")
    broken = original + BLOCK.format(write="gate += x")
    line = broken.count("\n") - 2
    parse = min(timeit.repeat(lambda: ast.parse(broken), number=1, repeat=9))
    import_torch = timeit.timeit(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True), number=1)

    start = time.perf_counter()
    editor = Editor(root)
    try:
        editor.tell(
            "textDocument/didOpen", textDocument={"uri": uri, "languageId": "python", "version": 0, "text": broken}
        )
        squiggle = editor.squiggles(uri, line, True)[0]
        first = time.perf_counter() - start
        document = {"uri": uri}
        hover = editor.ask("textDocument/hover", textDocument=document, position=squiggle["range"]["start"])
        actions = editor.ask(
            "textDocument/codeAction",
            textDocument=document,
            range=squiggle["range"],
            context={"diagnostics": [squiggle]},
        )
        if "sigmoid" not in json.dumps(hover).lower():
            sys.exit("the hover does not name the operation that saved the tensor")
        if "gate + x" not in json.dumps(actions):
            sys.exit("no quick fix rewrites the line out of place")

        waits = []
        for version in range(1, 41):
            # Never the same text twice: a cache of whole results must not answer.
            write = f"gate = gate + {version}" if version % 2 else f"gate += {version}"
            start = time.perf_counter()
            change = {"text": original + BLOCK.format(write=write)}
            editor.tell(
                "textDocument/didChange", textDocument={"uri": uri, "version": version}, contentChanges=[change]
            )
            editor.squiggles(uri, line, version % 2 == 0)
            waits.append(time.perf_counter() - start)
    finally:
        editor.server.kill()

    median = statistics.median(waits)
    print(
        f"edit to squiggle {median * 1000:.0f} ms (worst {max(waits) * 1000:.0f}),"
        f" {median / parse:.1f} times ast.parse;"
        f" first squiggle {first:.2f} s, {first / import_torch:.2f} times import torch"
    )
    return 0 if median <= args.times * parse and first < import_torch else 1


if __name__ == "__main__":
    sys.exit(main())
