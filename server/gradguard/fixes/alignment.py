"""Pairs the expressions of two drafts, so that what each gave can be compared."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from gradguard.analysis.transcripts import Read, Span, span_of
from gradguard.fixes.draft import Draft
from gradguard.fixes.syntax import Function

Reads = Mapping[Path, Mapping[Span, Read]]


class Alignment:
    """An expression that a rewrite made or removed has no partner. `x.clone()` takes the place of `x`."""

    def __init__(self, before: Draft, after: Draft) -> None:
        self.changed = [path for path in after.texts if after.texts[path] != before.texts.get(path)]
        self._pairs: dict[Path, list[tuple[Span, Span]]] = {}
        for path in self.changed:
            old, new = _by_origin(before, path), _by_origin(after, path)
            self._pairs[path] = [(span, new[origin]) for origin, span in old.items() if origin in new]

    def differences(self, before: Reads, after: Reads) -> Iterator[tuple[Path, Span, Read, Read]]:
        """With the span in the earlier draft."""
        for path in before.keys() | after.keys():
            old, new = before.get(path, {}), after.get(path, {})
            pairs = self._pairs[path] if path in self._pairs else [(span, span) for span in old.keys() | new.keys()]
            for span, partner in pairs:
                was, now = old.get(span, Read()), new.get(partner, Read())
                if was.values != now.values or was.flows != now.flows:
                    yield path, span, was, now


def _by_origin(draft: Draft, path: Path) -> dict[tuple[int, int], Span]:
    """The outermost node for each stretch of the workspace's text."""
    file = draft.read(path)
    found: dict[tuple[int, int], Span] = {}
    for node in ast.walk(file.tree):
        if isinstance(node, Function):
            found[draft.original_span(path, *file.span(node))[0], -1] = span_of(node)
        elif isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            start, end = draft.original_span(path, *file.span(node))
            if start < end:
                found.setdefault((start, end), span_of(node))
    return found
