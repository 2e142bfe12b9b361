"""The least of an editor: it starts `gradguard server` and speaks LSP to it."""

from __future__ import annotations

import contextlib
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from product import COMMAND

Message = dict[str, Any]


class Editor:
    def __init__(self, root: Path, **options: Any) -> None:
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
        capabilities = {"textDocument": document}
        self.ask(
            "initialize",
            processId=None,
            rootUri=root.as_uri(),
            capabilities=capabilities,
            initializationOptions=options,
        )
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

    def settle(self, seconds: float) -> None:
        """Until the server has said nothing for this long."""
        with contextlib.suppress(queue.Empty):
            while message := self.inbox.get(timeout=seconds):
                if "method" in message and "id" in message:
                    self.send(id=message["id"], result=None)

    def squiggles(self, uri: str, line: int, expected: bool) -> list[Message]:
        def on_line(message: Message) -> list[Message]:
            return [d for d in message["params"]["diagnostics"] if d["range"]["start"]["line"] == line]

        def wanted(message: Message) -> bool:
            published = message.get("method") == "textDocument/publishDiagnostics"
            return published and message["params"]["uri"] == uri and bool(on_line(message)) == expected

        return on_line(self.until("the squiggle to appear" if expected else "the squiggle to go", wanted))
