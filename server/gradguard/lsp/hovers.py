"""Hovers, highlights and inlay hints."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from lsprotocol import types

from gradguard.lsp.diagnostics import Squiggle
from gradguard.lsp.documents import Layout, Places
from gradguard.lsp.projects import Projects
from gradguard.lsp.session import Session
from gradguard.lsp.text import Span, Text
from gradguard.lsp.worker import Priority
from gradguard.rules.hover import finding_hover, save_hint, sequel
from gradguard.rules.insight import insight_hover
from gradguard.rules.markdown import plain_text
from gradguard.rules.story import Insight, Save

MOST_FIXES_TOLD = 2  # the lightbulb has the rest
HIGHLIGHTS = {
    **dict.fromkeys(("saved", "carried", "cause", "backward"), types.DocumentHighlightKind.Read),
    **dict.fromkeys(("write", "freed"), types.DocumentHighlightKind.Write),
}


async def hover(ls: Session, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    found = ls.find(uri)
    if under := await ls.squiggles_at(uri, params.position):
        return _hover(ls, "\n\n---\n\n".join(_tell(ls, squiggle) for squiggle in under), under[0].span)
    if found is None or ls.documents.get(found[0].path) is not found[0]:
        return None
    document, text = found
    offset = text.offset_at(params.position, ls.codec)
    insight, layouts = await ls.ask(Priority.HOVER, partial(_inspect, ls.checker.projects, document.path, text, offset))
    if insight is None:
        return None
    places, here = Places(layouts, ls.documents), insight.spot.place
    return _hover(ls, insight_hover(insight, partial(places.link, seen_from=here)), places.span(here))


async def highlights(ls: Session, params: types.DocumentHighlightParams) -> list[types.DocumentHighlight] | None:
    """On a finding, the places of its story. Elsewhere None, so that the editor asks its other servers."""
    # The cursor may stand just past the end.
    for squiggle in await ls.squiggles_at(params.text_document.uri, params.position, -1):
        text = squiggle.span.text
        kinds = {(squiggle.span.start, squiggle.span.end): types.DocumentHighlightKind.Write}
        for part in squiggle.finding.related:
            if part.role in HIGHLIGHTS and (span := squiggle.places.span(part.place)) and span.text is text:
                kinds.setdefault((span.start, span.end), HIGHLIGHTS[part.role])
        return [types.DocumentHighlight(Span(text, *at).range(ls.codec), kinds[at]) for at in sorted(kinds)]
    return None


async def inlay_hints(ls: Session, params: types.InlayHintParams) -> list[types.InlayHint]:
    if not ls.options.inlay_hints or (found := ls.find(params.text_document.uri)) is None:
        return []
    document, text = found
    saves, layouts = await ls.ask(Priority.REQUEST, partial(_saves, ls.checker.projects, document.path))
    places = Places(layouts, ls.documents)
    first, last = (text.offset_at(at, ls.codec) for at in (params.range.start, params.range.end))
    hints: dict[int, dict[str, str]] = {}  # tooltips, by offset and label
    for save in saves:
        if (span := places.span(save.spot.place)) and span.text is text and first <= span.end <= last:
            hints.setdefault(span.end, {}).setdefault(*save_hint(save))
    return [
        types.InlayHint(
            text.position_at(offset, ls.codec),
            ", ".join(tooltips),
            tooltip=_content(ls, "\n\n".join(tooltips.values())),
            padding_left=True,
        )
        for offset, tooltips in sorted(hints.items())
    ]


def _tell(ls: Session, squiggle: Squiggle) -> str:
    finding = squiggle.finding
    fixes = [(fix.title, fix.effect) for fix in ls.checker.known_fixes.get(finding, [])[:MOST_FIXES_TOLD]]
    tell = sequel if ls.style.compact else finding_hover
    if ls.style.markdown:
        return tell(finding, squiggle.link, fixes, ls.style.page(finding.rule))
    return f"{tell(finding, squiggle.link, fixes)}\n\n`gradguard explain {finding.rule}` says why this fails."


def _hover(ls: Session, markdown: str, span: Span | None) -> types.Hover:
    return types.Hover(_content(ls, markdown), span.range(ls.codec) if span else None)


def _content(ls: Session, markdown: str) -> types.MarkupContent:
    if ls.style.markdown:
        return types.MarkupContent(types.MarkupKind.Markdown, markdown)
    return types.MarkupContent(types.MarkupKind.PlainText, plain_text(markdown))


def _inspect(projects: Projects, path: Path, text: Text, offset: int) -> tuple[Insight | None, dict[Path, Layout]]:
    workspace = projects.workspace(path)
    layouts = projects.layouts(workspace, ())
    point = layouts[path].line_and_column(text, offset) if path in layouts else None
    return workspace.inspect(path, *point) if point else None, layouts


def _saves(projects: Projects, path: Path) -> tuple[list[Save], dict[Path, Layout]]:
    workspace = projects.workspace(path)
    return workspace.saves(path), projects.layouts(workspace, ())
