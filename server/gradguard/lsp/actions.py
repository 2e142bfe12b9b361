"""Code actions: quick fixes, suppression, and all safe fixes at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from gradguard.lsp.checker import Checker
from gradguard.lsp.diagnostics import Squiggle
from gradguard.lsp.documents import Document, Layout, Places
from gradguard.lsp.session import Session
from gradguard.lsp.text import Text
from gradguard.lsp.worker import Priority
from gradguard.rules.finding import Finding
from gradguard.rules.markdown import quoted

if TYPE_CHECKING:
    from gradguard.fixes import Edit, Fix

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = "source.fixAll.gradguard"
FIX_NOTEBOOK = f"notebook.{FIX_ALL}"
OPTIONS = types.CodeActionOptions(code_action_kinds=[QUICK_FIX, FIX_ALL, FIX_NOTEBOOK], resolve_provider=True)


@dataclass(frozen=True)
class Offer:
    fixes: list[Fix]  # best first
    suppression: Fix | None
    layouts: dict[Path, Layout]


async def code_actions(ls: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    if (found := await ls.settled(params.text_document.uri)) is None:
        return []
    document, text = found
    only, squiggles = params.context.only, ls.store.squiggles(document.path)
    actions: list[types.CodeAction] = []
    if not only or _asks_for(only, QUICK_FIX):
        first, last = (text.offset_at(at, ls.codec) for at in (params.range.start, params.range.end))
        # The cursor may be anywhere on the line: a terminal editor leaves it in the indentation.
        first, last = text.starts[text.point(first)[0]], text.offset(text.point(last)[0], len(text.content))
        for squiggle in squiggles:
            if squiggle.span.text is text and squiggle.span.start <= last and first <= squiggle.span.end:
                actions += await _quick_fixes(ls, document, squiggle)

    resolves = "edit" in (ls.capability("text_document.code_action.resolve_support.properties") or ())
    kinds = [kind for kind in (FIX_ALL, FIX_NOTEBOOK) if (_asks_for(only, kind) if only else kind == FIX_ALL)]
    for kind in kinds if squiggles and (only or (actions and resolves)) else ():
        action = types.CodeAction("gradguard: Apply all safe fixes", kind, data=text.uri)
        if resolves or (await resolve(ls, action)).edit:
            actions.append(action)
    return actions


async def resolve(ls: Session, action: types.CodeAction) -> types.CodeAction:
    """Only fix-all waits for this. A quick fix has no title until it is proved, so it comes with its edit."""
    if action.edit or not isinstance(action.data, str) or (found := await ls.settled(action.data)) is None:
        return action
    document, text = found
    # An editor asks each cell in turn for `source.fixAll`, so each answers for itself alone.
    within = text if document.is_notebook and action.kind == FIX_ALL else None
    edits, layouts = await ls.ask(Priority.REQUEST, partial(_fix_all, ls.checker, document.path, within))
    action.edit = _workspace_edit(ls, edits, layouts)
    return action


def _asks_for(only: Sequence[str], kind: str) -> bool:
    return any(f"{kind}.".startswith(f"{wanted}.") for wanted in (getattr(each, "value", each) for each in only))


async def _quick_fixes(ls: Session, document: Document, squiggle: Squiggle) -> list[types.CodeAction]:
    offer = await ls.ask(Priority.REQUEST, partial(_offer, ls.checker, document, squiggle.finding))
    actions: list[types.CodeAction] = []
    for fix in filter(None, [*offer.fixes, offer.suppression]):
        if edit := _workspace_edit(ls, fix.edits, offer.layouts):
            preferred = not actions and fix is not offer.suppression
            title, diagnostics = quoted(fix.title), [squiggle.diagnostic(ls.codec)]
            actions.append(types.CodeAction(title, QUICK_FIX, diagnostics, is_preferred=preferred, edit=edit))
    return actions


def _offer(checker: Checker, document: Document, finding: Finding) -> Offer:
    # Some file may have changed since the squiggle was drawn.
    is_current = checker.projects.documents.get(document.path) is document
    fresh = checker.check(document.path, infer=False).findings if is_current else ()
    same = [each for each in fresh if (each.rule, each.place) == (finding.rule, finding.place)]
    if not same:
        return Offer([], None, {})
    workspace = checker.projects.workspace(document.path)
    fixes, suppression = checker.fixes_for(workspace, same[0]), None
    with suppress(ImportError):  # no libcst for this Python, which `fixes_for` has logged
        from gradguard.fixes import suppression_for

        suppression = suppression_for(workspace, same[0])
    paths = [edit.place.path for fix in fixes for edit in fix.edits]
    return Offer(fixes, suppression, checker.projects.layouts(workspace, paths))


def _fix_all(checker: Checker, path: Path, within: Text | None) -> tuple[list[Edit], dict[Path, Layout]]:
    from gradguard.fixes import fix_all

    workspace, checked = checker.projects.workspace(path), checker.check(path)
    own = [finding for finding in checked.findings if finding.place.path == path]
    own = [each for each in own if within is None or checked.layouts[path].span(each.place).text is within]
    wanted = {(each.rule, each.place) for each in own}
    edits = fix_all(
        workspace,
        [path],
        unsafe=False,
        wanted=lambda finding: (finding.rule, finding.place) in wanted,
        may_edit=lambda other: other == path,  # this runs on save, when nobody is looking at other files
    )
    return [edit for each in edits.values() for edit in each], checker.projects.layouts(workspace, edits)


def _workspace_edit(ls: Session, edits: Iterable[Edit], layouts: dict[Path, Layout]) -> types.WorkspaceEdit | None:
    """None unless every edit can be made on the text as it is now."""
    places = Places(layouts, ls.documents)
    by_text: dict[Text, list[types.TextEdit]] = {}
    for edit in edits:
        if (span := places.editable(edit.place, edit.text)) is None:
            return None
        line_end = span.text.line_end if edit.place.path in ls.documents else _line_end_on_disk(edit.place.path)
        replacement = types.TextEdit(span.range(ls.codec), edit.text.replace("\n", line_end))
        by_text.setdefault(span.text, []).append(replacement)
    if not by_text:
        return None
    if not ls.can("workspace.workspace_edit.document_changes"):
        return types.WorkspaceEdit(changes={text.uri: each for text, each in by_text.items()})
    versioned = [
        types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(text.uri, text.version), each)
        for text, each in by_text.items()
    ]
    return types.WorkspaceEdit(document_changes=versioned)


def _line_end_on_disk(path: Path) -> str:
    return Text("", None, path.read_bytes().decode("latin-1")).line_end
