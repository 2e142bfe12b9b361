"""The command that checks every file, and says what it left out."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lsprotocol import types

from gradguard.lsp.checker import Omission
from gradguard.lsp.session import Session
from gradguard.lsp.worker import Priority
from gradguard.rules.words import listed

MOST_NAMED = 3


@dataclass
class Tally:
    total: int = 0
    done: dict[Path, Omission | None] = field(default_factory=dict)

    @property
    def checked(self) -> int:
        return sum(omission not in (Omission.UNPARSED, Omission.UNREADABLE) for omission in self.done.values())


async def check_workspace(ls: Session) -> dict[str, int]:
    """A check that is asked for while one runs shares its result."""
    if ls.workspace_check is None or ls.workspace_check.done():
        ls.workspace_check = asyncio.create_task(_check(ls))
    return await asyncio.shield(ls.workspace_check)


async def _check(ls: Session) -> dict[str, int]:
    tally = Tally()
    async with _progress(ls, "gradguard: checking the workspace") as (report, cancellation):
        following = asyncio.create_task(_follow(ls, tally, report))
        try:
            await asyncio.wait([following, cancellation], return_when=asyncio.FIRST_COMPLETED)
        finally:
            cancelled = following.cancel()
    if not cancelled:
        following.result()
        ls.checker.follow_workspace(True)
    findings = sum(len(shown.diagnostics) for shown in ls.publisher.everything())
    message = _summary(tally, findings, cancelled)
    if not ls.setup.folders:
        message = "gradguard: open a folder to check it. Open files are checked as you type."
    kind = types.MessageType.Warning if cancelled or any(tally.done.values()) else types.MessageType.Info
    ls.window_show_message(types.ShowMessageParams(kind, message))
    omissions = {"leftOut": tally.total - tally.checked, "cancelled": cancelled}
    return {"files": tally.checked, "findings": findings} | {key: value for key, value in omissions.items() if value}


async def _follow(ls: Session, tally: Tally, report: Callable[[int, int], None]) -> None:
    paths = await ls.ask(Priority.WORKSPACE, ls.checker.projects.files)
    tally.total = len(paths)
    for done, path in enumerate(paths):
        report(done, len(paths))
        tally.done[path] = (await ls.ask(Priority.WORKSPACE, partial(ls.checker.follow, path))).omission


def _summary(tally: Tally, findings: int, cancelled: bool) -> str:
    files = _count(tally.total, "file")
    if tally.checked < tally.total:
        files = f"{tally.checked} of {files}"
    found = _count(findings, "finding")
    sentences = [
        f"gradguard was cancelled after {files}: {found} so far. The rest are not checked."
        if cancelled
        else f"gradguard checked {files}: {found}."
    ]
    for omission in Omission:
        if names := [path.name for path, each in tally.done.items() if each is omission]:
            if len(names) > MOST_NAMED + 1:
                names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more"]
            sentences.append(f"{omission.value}: {listed(names)}.")
    return " ".join(sentences)


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


@asynccontextmanager
async def _progress(ls: Session, title: str) -> AsyncIterator[tuple[Callable[[int, int], None], asyncio.Future[None]]]:
    """Gives a function that takes the files done and in all, and a future that ends when the user cancels."""
    if not ls.can("window.work_done_progress"):
        yield (lambda done, total: None), asyncio.Future()
        return
    progress, token = ls.work_done_progress, str(uuid.uuid4())
    await progress.create_async(token)

    def report(done: int, total: int) -> None:
        progress.report(token, types.WorkDoneProgressReport(message=f"{done}/{total}", percentage=100 * done // total))

    progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True, percentage=0))
    try:
        yield report, asyncio.wrap_future(progress.tokens[token])
    finally:
        progress.end(token, types.WorkDoneProgressEnd())
        progress.tokens.pop(token, None)
