"""The stories that a watched program tells on stderr."""

from __future__ import annotations

import linecache
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from gradguard.runtime.stacks import Line, Stack, owner


@dataclass(frozen=True)
class Event:
    label: str  # "written at"
    stack: Stack
    detail: str = ""
    with_callers: bool = False


@dataclass(frozen=True)
class Account:
    rule: str
    headline: str
    events: tuple[Event, ...]


class Reporter:
    """Tells each account once. One is held back briefly, so that it comes after the traceback and is read."""

    def __init__(self) -> None:
        self.waiting: list[Account] = []
        self._told: set[tuple[Event, ...]] = set()
        self._process = os.getpid()

    def add(self, account: Account) -> None:
        if account.events in self._told:
            return
        self._told.add(account.events)
        self.waiting.append(account)
        if os.getpid() != self._process or threading.current_thread() is not threading.main_thread():
            self.flush()  # a worker may end without passing through gradguard again

    def flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        for account in waiting:
            print(f"\n{render(account)}", file=sys.stderr, flush=True)


def render(account: Account) -> str:
    rank = f" (rank {os.environ['RANK']})" if "RANK" in os.environ else ""
    lines = [f"gradguard{rank}: {account.rule}: {account.headline}"]
    for event in account.events:
        lines += _event_lines(event)
    lines.append(f"  How to fix it: gradguard explain {account.rule}")
    return "\n".join(lines)


def location(stack: Stack) -> str:
    return _where(stack[_own_lines(stack)[0]]) if stack else "an unknown line"


def _event_lines(event: Event) -> list[str]:
    stack = event.stack
    lines = [f"  {event.label} {location(stack)}" + (f", {event.detail}" if event.detail else "")]
    if not stack:
        return lines
    first, *callers = _own_lines(stack)
    if code := _code(stack[first]):
        lines.append(f"      {code}")
    if event.with_callers:
        if first:
            lines.append(f"    inside {_where(stack[0])}: {_code(stack[0])}")
        lines += [f"    called from {_where(stack[i])}: {_code(stack[i])}" for i in callers]
    return lines


def _own_lines(stack: Stack) -> list[int]:
    """The positions of the user's lines; of all lines if the whole program is an installed package."""
    return [i for i, (path, _, _) in enumerate(stack) if owner(path) == "user"] or list(range(len(stack)))


def _where(line: Line) -> str:
    if cell := _notebook_cell(line[0]):
        return f"{cell}, line {line[1]}"
    path, here = Path(line[0]), Path.cwd()
    return f"{path.relative_to(here) if path.is_relative_to(here) else path}:{line[1]}"


def _notebook_cell(path: str) -> str | None:
    """IPython's own name for the cell that it runs under this file name: "Cell In[3]"."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    name_of = getattr(getattr(shell, "compile", None), "format_code_name", lambda path: None)
    return " ".join(name_of(path) or ()) or None


def _code(line: Line) -> str:
    return linecache.getline(line[0], line[1]).strip()
