"""Gaps, as `why` and `coverage` print them."""

from __future__ import annotations

from gradguard.analysis import Workspace
from gradguard.cli.terminal import printable, short_path
from gradguard.rules.story import Lost
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place


def located(workspace: Workspace, place: Place) -> dict[str, object]:
    """In a notebook, the line counts from the start of its cell."""
    source, cell = workspace.source(place.path) if place.path.suffix == ".ipynb" else None, None
    if isinstance(source, Notebook):
        index, place = source.locate(place)
        cell = index + 1
    return {"path": short_path(place.path), "line": place.line, "cell": cell}


def where(workspace: Workspace, place: Place) -> str:
    at = located(workspace, place)
    return printable(f"{at['path']}:cell {at['cell']}:{at['line']}" if at["cell"] else f"{at['path']}:{at['line']}")


def as_data(workspace: Workspace, reason: Lost, asked: Place) -> dict[str, object]:
    return {"message": reason.reason, "kind": reason.kind, **located(workspace, reason.place or asked)}


def as_line(workspace: Workspace, reason: Lost, asked: Place) -> str:
    return f"  {where(workspace, reason.place or asked)}: {printable(reason.reason)}"
