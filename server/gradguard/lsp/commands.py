"""Commands that the user gives: check every file, and explain a pasted error."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from lsprotocol import types

from gradguard.lsp.projects import Projects
from gradguard.lsp.session import Session
from gradguard.lsp.worker import Priority
from gradguard.source.discovery import project_root, walk

Report = Callable[[int, int], bool]  # takes files done and in all; false once the user has cancelled


async def check_workspace(ls: Session) -> dict[str, int]:
    done = 0
    async with _progress(ls, "gradguard: checking the workspace") as report:
        paths = await ls.ask(Priority.WORKSPACE, partial(_files, ls.checker.projects))
        while done < len(paths) and report(done, len(paths)):
            await ls.ask(Priority.WORKSPACE, partial(ls.checker.follow, paths[done]))
            done += 1
    findings = sum(len(shown.diagnostics) for shown in ls.publisher.everything())
    message = f"gradguard checked {_count(done, 'file')}: {_count(findings, 'finding')}."
    if not ls.setup.folders:
        message = "gradguard: open a folder to check it. Open files are checked as you type."
    ls.window_show_message(types.ShowMessageParams(types.MessageType.Info, message))
    return {"files": done, "findings": findings}


async def explain(ls: Session, text: str, *uri: str) -> str:
    """Suspects come from the project of the document at `uri`, else of the first open one, else of the first folder."""
    found = ls.find(uri[0]) if uri else None
    documents = [each for each in [*(found or ())[:1], *ls.documents.values()] if each.on_disk]
    # Below hovers, since it reads the whole project.
    return await ls.ask(Priority.SCAN, partial(_explain, ls.checker.projects, text, [each.path for each in documents]))


def _explain(projects: Projects, text: str, paths: list[Path]) -> str:
    from gradguard.explain import explain_error

    folders = projects.setup.folders
    root = project_root(folders[0].path) if folders else None
    return explain_error(projects.workspace(paths[0]) if paths else projects.workspace_at(root), text)


def _files(projects: Projects) -> list[Path]:
    folders = [folder.path for folder in projects.setup.folders]
    return sorted({path for folder in folders for path in walk(folder, projects.settings(folder))})


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


@asynccontextmanager
async def _progress(ls: Session, title: str) -> AsyncIterator[Report]:
    if not ls.can("window.work_done_progress"):
        yield lambda done, total: True
        return
    progress, token = ls.work_done_progress, str(uuid.uuid4())
    await progress.create_async(token)

    def report(done: int, total: int) -> bool:
        progress.report(token, types.WorkDoneProgressReport(message=f"{done}/{total}", percentage=100 * done // total))
        return not progress.tokens[token].cancelled()

    progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True, percentage=0))
    try:
        yield report
    finally:
        progress.end(token, types.WorkDoneProgressEnd())
        progress.tokens.pop(token, None)
