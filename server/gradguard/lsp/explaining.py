"""Commands that answer in Markdown: a pasted error's meaning and suspects, and a rule's page."""

from __future__ import annotations

import copy
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING

from pygls.exceptions import JsonRpcInvalidParams

from gradguard.lsp.projects import Projects
from gradguard.lsp.session import Session
from gradguard.lsp.worker import Priority
from gradguard.rules import RULES
from gradguard.source.discovery import INSTALLED, project_root
from gradguard.source.notebooks import Notebook

if TYPE_CHECKING:
    from gradguard.explain import Search

Counts = dict[Path, list[int | None]]  # for each open notebook, the numbers that its cells got when they ran


def rule_page(ls: Session, rule: str) -> str:
    if rule not in RULES:
        raise JsonRpcInvalidParams(f"there is no rule named {rule!r}")
    return RULES[rule].markdown


async def explain(ls: Session, text: str, *uri: str) -> str:
    """`uri` is that of the file, notebook or cell in front of the user."""
    from gradguard.explain import NOT_RECOGNISED

    return await _answer(ls, text, uri[0] if uri else "", None) or f"{NOT_RECOGNISED}\n"


async def explain_first(ls: Session, texts: dict[str, str], *uri: str) -> str | None:
    """Explains the first text that holds an error, and says which it was: its key, such as "the clipboard"."""
    for origin, text in texts.items():
        if answer := await _answer(ls, text, uri[0] if uri else "", origin):
            return answer
    return None


async def _answer(ls: Session, text: str, uri: str, origin: str | None) -> str | None:
    from gradguard.explain import explanation, read_error

    if (error := read_error(text)) is None:
        return None
    active = found[0] if (found := ls.find(uri)) else ls.document(uri)
    search = partial(_search, ls.checker.projects, active.path if active else None, _counts(ls))
    # Below hovers, since it reads every project.
    return await ls.ask(Priority.SCAN, lambda: explanation(search(), error, origin=origin))


def _counts(ls: Session) -> Counts:
    return {
        document.path: [getattr(cell.execution_summary, "execution_order", None) for cell in notebook.cells]
        for document in ls.documents.values()
        if (notebook := ls.workspace.get_notebook_document(notebook_uri=document.uri))
    }


def _search(projects: Projects, active: Path | None, counts: Counts) -> Search:
    """Every folder, the project of the active file, and whatever else is open."""
    from gradguard.explain import Search

    opened = [path for path in projects.documents if INSTALLED.isdisjoint(path.parts)]
    workspaces = [projects.workspace(active)] if active and active in opened else []
    workspaces += [projects.workspace_at(project_root(folder.path)) for folder in projects.setup.folders]
    workspaces = workspaces or [projects.workspace(path) for path in opened]
    roots = [workspace.root for workspace in workspaces if workspace.root]
    search = Search.of(workspaces, Path(commonpath(roots)) if len({root.anchor for root in roots}) == 1 else None)
    for path in opened:
        search.files[path] = workspace = projects.workspace(path)
        search.texts[path] = source = copy.copy(projects.layouts(workspace, ())[path].source)
        if isinstance(source, Notebook):
            source.counts = counts.get(path, ())
    search.active, search.uri = active, projects.uri_of
    return search
