"""Findings for people: with the source lines of their story, or one line each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from gradguard.cli.sources import Position, Sources
from gradguard.cli.terminal import Paint, printable, width
from gradguard.rules.finding import Finding, Related
from gradguard.source.text import Place

_WIDEST = 160  # characters of a source line that are shown
_OWN_LABELS = {
    "saved-modified": "written here",
    "silent-write": "written here",
    "stale-graph": "updated here",
    "freed-graph": "needed again by this backward",
}


@dataclass(frozen=True)
class _Label:
    position: Position
    code: str | None
    message: str
    is_primary: bool


def concise(findings: Sequence[Finding], sources: Sources, paint: Paint) -> str:
    return "".join(
        f"{paint('bold', printable(str(sources.position(finding.place))))}: {_kind(finding, paint)}"
        f" {printable(finding.message)}\n"
        for finding in findings
    )


def full(findings: Sequence[Finding], sources: Sources, paint: Paint) -> str:
    return "".join("\n".join(_story(finding, sources, paint)) + "\n\n" for finding in findings)


def _kind(finding: Finding, paint: Paint) -> str:
    return paint(finding.severity, f"{finding.severity}[{finding.rule}]")


def _story(finding: Finding, sources: Sources, paint: Paint) -> Iterator[str]:
    yield _kind(finding, paint) + paint("bold", f": {printable(finding.message)}")
    labels = _labels(finding, sources)
    margin = " " * max(len(str(label.position.line)) for label in labels)
    bar = paint("frame", f"{margin} |")
    texts: dict[tuple[str, int | None], list[_Label]] = {}
    for label in labels:
        texts.setdefault((label.position.path, label.position.cell), []).append(label)
    for group in texts.values():
        arrow = "-->" if group[0].is_primary else ":::"
        yield f"{margin}{paint('frame', arrow)} {printable(str(group[0].position))}"
        shown = sorted((label for label in group if label.code is not None), key=lambda label: label.position.line)
        previous = None
        for line, on_line in groupby(shown, key=lambda label: label.position.line):
            if previous != line - 1:
                yield paint("frame", "...") if previous else bar
            previous = line
            code = None
            for label in on_line:
                before, marked, after = _split(label)
                if code != (code := (before + marked + after).rstrip()):
                    yield f"{paint('frame', f'{line:>{len(margin)}} |')} {code}"
                mark, style = ("^", finding.severity) if label.is_primary else ("-", "frame")
                underline = f"{mark * max(1, width(marked))} {printable(label.message)}".rstrip()
                yield f"{bar} {' ' * width(before)}{paint(style, underline)}"
        if shown:
            yield bar


def _labels(finding: Finding, sources: Sources) -> list[_Label]:
    """The finding's own place first. A related place that is the same lends it its message."""

    def label(place: Place, message: str, *, is_primary: bool) -> _Label:
        return _Label(sources.position(place), sources.line(place), message, is_primary)

    own = [related.message for related in finding.related if related.place == finding.place]
    if not own and finding.rule in _OWN_LABELS and not any(related.role == "write" for related in finding.related):
        own = [_OWN_LABELS[finding.rule]]
    others = [
        related
        for related in finding.related
        if related.place != finding.place and not _is_inner_link(related, finding)
    ]
    return [
        label(finding.place, "; ".join(own), is_primary=True),
        *(label(related.place, related.message, is_primary=False) for related in others),
    ]


def _is_inner_link(related: Related, finding: Finding) -> bool:
    """Whether it is an alias such as the `maps[0]` of `maps[0][c]`, where one mark says as much as two."""
    place = related.place
    wider = [finding.place, *(other.place for other in finding.related if other.role == "alias")]
    return related.role == "alias" and any(
        other > place and (other.path, other.line, other.column) == (place.path, place.line, place.column)
        for other in wider
    )


def _split(label: _Label) -> tuple[str, str, str]:
    """The line before, in and after the label's span. A very long line is cut down to the span's surroundings."""
    code, position = label.code or "", label.position
    start = position.column - 1
    end = position.end_column - 1 if position.end_line == position.line else len(code.rstrip())
    first = max(0, start - _WIDEST // 4) if len(code) > _WIDEST and end > _WIDEST else 0
    last = first + _WIDEST
    before = "..." * (first > 0) + code[first:start]
    after = code[min(end, last) : last] + "..." * (last < len(code))
    return printable(before), printable(code[start : min(end, last)]), printable(after)
