"""The line above each backward that says how far it was followed, and what a click on it does."""

from __future__ import annotations

import textwrap
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from lsprotocol import types

from gradguard.analysis import Coverage
from gradguard.lsp.documents import Layout, Places
from gradguard.lsp.launch_setting import add_launch
from gradguard.lsp.projects import Projects
from gradguard.lsp.session import Session
from gradguard.lsp.text import Span
from gradguard.lsp.worker import Priority
from gradguard.rules.markdown import quoted
from gradguard.rules.words import join, listed, sentence
from gradguard.source.discovery import INSTALLED
from gradguard.source.text import SourceError

COMMAND = "gradguard.coverage"
ADD_LAUNCH = "Add a Launch"
STATUSES = {"followed": "followed", "partly": "partly followed", "not-reached": "not reached"}
LONGEST_TITLE = 130
MOST_NAMED = 3


async def code_lenses(ls: Session, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    backwards, _ = await _backwards(ls, uri) if ls.options.code_lens else ([], None)
    lenses = []
    for span, backward in backwards:
        at = span.range(ls.codec)
        lenses.append(types.CodeLens(at, types.Command(_title(backward), COMMAND, arguments=[uri, at.start.line])))
    return lenses


async def show_coverage(ls: Session, uri: str, line: int) -> None:
    """Answers at once: the message may stay open for long."""
    backwards, places = await _backwards(ls, uri)
    for span, backward in backwards:
        if span.text.point(span.start)[0] == line:
            ls.in_background(_offer(ls, backward, places))
            return


def _title(backward: Coverage) -> str:
    if backward.status == "followed":
        count = len(backward.launches)
        detail = ", ".join([*_first(backward.models), f"{count} launch{'' if count == 1 else 'es'}"])
    else:
        detail = quoted(_brief(backward.reasons[0].reason)) if backward.reasons else ""
    title = ": ".join(filter(None, [f"gradguard · {STATUSES[backward.status]}", detail]))
    return textwrap.shorten(title, LONGEST_TITLE, placeholder=" ...")


def _brief(reason: str) -> str:
    """Of a chain of calls, the first and its cause."""
    first, *rest = reason.split(", from ")
    return ", from ".join([first, *rest[-1:]])


async def _offer(ls: Session, backward: Coverage, places: Places) -> None:
    through = f"through {listed(_first(backward.models))}" if backward.models else ""
    by = f"by {listed(_first(tuple(f'“{launch}”' for launch in backward.launches)))}" if backward.launches else ""
    sentences = [sentence(join([f"this backward was {STATUSES[backward.status]}", through, by]))]
    actions: dict[str, Callable[[], Awaitable[object]]] = {}
    for lost in backward.reasons:
        label = places.label(lost.place, backward.place) if lost.place else None
        sentences.append(sentence(join([quoted(lost.reason), label and f"({label})"])))
        if lost.place and (span := places.span(lost.place)) and ls.can("window.show_document.support"):
            show = types.ShowDocumentParams(span.text.uri, take_focus=True, selection=span.range(ls.codec))
            actions[f"Go to {label}"] = partial(ls.window_show_document_async, show)
    actions = dict(list(actions.items())[:MOST_NAMED])
    script = backward.script or backward.place.path
    if script.suffix == ".py" and script.is_file() and ls.can("workspace.apply_edit"):
        actions[ADD_LAUNCH] = partial(add_launch, ls, script)
    # VS Code makes a link of `[text](target)` in a message.
    message = join(sentences).replace("](", "] (")
    buttons = [types.MessageActionItem(title) for title in actions]
    chosen = await ls.window_show_message_request_async(
        types.ShowMessageRequestParams(types.MessageType.Info, message, buttons)
    )
    if chosen and chosen.title in actions:
        await actions[chosen.title]()


def _first(names: tuple[str, ...]) -> list[str]:
    return [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"] if len(names) > MOST_NAMED else [*names]


async def _backwards(ls: Session, uri: str) -> tuple[list[tuple[Span, Coverage]], Places]:
    if (found := ls.find(uri)) is None:
        return [], Places({}, ls.documents)
    # It may need a scan, and the launches of other files.
    backwards, layouts = await ls.ask(Priority.IDLE, partial(_coverage, ls.checker.projects, found[0].path))
    places = Places(layouts, ls.documents)
    spans = ((places.span(backward.place), backward) for backward in backwards)
    return [(span, backward) for span, backward in spans if span and span.text.uri == found[1].uri], places


def _coverage(projects: Projects, path: Path) -> tuple[tuple[Coverage, ...], dict[Path, Layout]]:
    workspace = projects.workspace(path)
    if workspace.settings.excludes(path) or not INSTALLED.isdisjoint(path.parts):
        return (), {}
    try:
        backwards = workspace.coverage(path)
    except SourceError:
        backwards = ()
    paths = {lost.place.path for backward in backwards for lost in backward.reasons if lost.place}
    return backwards, projects.layouts(workspace, paths)
