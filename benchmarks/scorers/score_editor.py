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
import queue
import statistics
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from product import COMMAND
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
Message = dict[str, Any]


class Editor:
    def __init__(self, root: Path) -> None:
        self.server = subprocess.Popen([*COMMAND, "server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.inbox: queue.Queue[Message] = queue.Queue()
        self.requests = 0
        threading.Thread(target=self.read, daemon=True).start()
        literals = {"codeActionKind": {"valueSet": ["quickfix"]}}
        document = {
            "publishDiagnostics": {"relatedInformation": True},
            "hover": {"contentFormat": ["markdown"]},
            "codeAction": {"codeActionLiteralSupport": literals},
        }
        self.ask("initialize", processId=None, rootUri=root.as_uri(), capabilities={"textDocument": document})
        self.tell("initialized")

    def read(self) -> None:
        while header := self.server.stdout.readline():
            if header.lower().startswith(b"content-length"):
                length = int(header.split(b":")[1])
            elif not header.strip():
                self.inbox.put(json.loads(self.server.stdout.read(length)))

    def send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.server.stdin.flush()

    def tell(self, method: str, **params: Any) -> None:
        self.send(method=method, params=params)

    def ask(self, method: str, **params: Any) -> Any:
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        return self.until(method, lambda m: "method" not in m and m["id"] == self.requests).get("result")

    def until(self, what: str, wanted: Callable[[Message], bool]) -> Message:
        while True:
            try:
                message = self.inbox.get(timeout=30)
            except queue.Empty:
                sys.exit(f"no answer in 30 s: {what}")
            if wanted(message):
                return message
            if "method" in message and "id" in message:
                self.send(id=message["id"], result=None)

    def squiggles(self, uri: str, line: int, expected: bool) -> list[Message]:
        def on_line(message: Message) -> list[Message]:
            return [d for d in message["params"]["diagnostics"] if d["range"]["start"]["line"] == line]

        def wanted(message: Message) -> bool:
            published = message.get("method") == "textDocument/publishDiagnostics"
            return published and message["params"]["uri"] == uri and bool(on_line(message)) == expected

        return on_line(self.until("the squiggle to appear" if expected else "the squiggle to go", wanted))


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
