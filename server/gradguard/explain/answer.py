"""Puts the answer to a pasted error together, as Markdown or as plain text."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from gradguard.analysis.workspace import Workspace
from gradguard.explain.frames import locate
from gradguard.explain.meaning import meaning
from gradguard.explain.message import Pasted, read_error
from gradguard.explain.ranking import Ranked, Trail, rank
from gradguard.rules import RULES
from gradguard.rules.markdown import MarkdownWords, escape
from gradguard.rules.words import Words, listed, sentence
from gradguard.source.discovery import python_files
from gradguard.source.text import Place, SourceError

SHOWN = 5
NOT_RECOGNISED = (
    "This text holds none of PyTorch's errors about in-place writes or freed graphs. "
    "Include the line that starts with `RuntimeError:`."
)
_RUN = "To be certain, run the program as `gradguard run train.py`, or the cell within `with gradguard.watch():`."


def explain_error(workspace: Workspace, text: str, *, markdown: bool = True) -> str:
    """In Markdown, nothing from the text or from the project can become a link, an image or a command."""
    error = read_error(text)
    if error is None:
        return f"{NOT_RECOGNISED}\n"
    return "\n\n".join(_Answer(workspace, error, markdown).paragraphs()) + "\n"


class _Answer:
    def __init__(self, workspace: Workspace, error: Pasted, markdown: bool) -> None:
        self._workspace, self._error, self._markdown = workspace, error, markdown
        self._words = MarkdownWords(lambda place: ("", "")) if markdown else Words(self._where)
        self._files: list[Path] = []
        self._unread: list[str] = []
        for path in python_files(workspace.root, workspace.settings) if workspace.root else ():
            try:
                workspace.source(path).parse()
                self._files.append(path)
            except SourceError as problem:
                self._unread.append(f"{self._text(self._name(path))}: {self._text(problem.message)}")
        self._trail = Trail(locate(error.frames, self._files), locate(error.forward_frames, self._files))

    def paragraphs(self) -> Iterator[str]:
        rule = RULES[self._error.rule]
        yield self._heading("What the message says")
        lost: list[str] = []
        if rule.name == "saved-modified":
            yield "An operation saved a tensor for backward, and the tensor was changed in place before backward ran."
            yield _bullets([*map(self._words.prose, meaning(self._error)), *self._traceback_points()])
            suspects = [suspect for path in self._files for suspect in self._workspace.suspects(path)]
            ranked = rank(suspects, self._error, self._trail, self._workspace.source)[:SHOWN]
            entries, lost = [self._suspect(each) for each in ranked], self._lost(ranked)
        else:
            yield " ".join(rule.explanation.split("\n\n")[0].split("\n"))
            if points := self._traceback_points():
                yield _bullets(points)
            entries = self._findings()
        yield self._heading("Suspects, likeliest first")
        if entries:
            yield from (f"{number}. {entry}" for number, entry in enumerate(entries, 1))
        else:
            yield "None in this project." if self._files else "There are no Python files here to search."
        if lost or self._unread:
            yield self._heading("Where the analysis lost track")
            yield _bullets([*lost, *self._unread[:SHOWN]])
        yield self._heading("Next")
        needs_a_run = rule.name in ("saved-modified", "freed-graph")
        stale = self._error.tensor and self._error.tensor.may_be_linear_weight
        yield f"{_RUN} " * needs_a_run + f"`gradguard explain {'stale-graph' if stale else rule.name}` shows the fixes."

    def _traceback_points(self) -> list[str]:
        points = [f"It was saved at {self._line(*line)}." for line in self._trail.forward[-1:]]
        for line in self._trail.backward[-1:]:
            in_backward = self._error.rule in ("saved-modified", "freed-graph")
            subject = "The backward that failed is" if in_backward else "PyTorch stopped"
            points.append(f"{subject} at {self._line(*line)}.")
        return points

    def _suspect(self, ranked: Ranked) -> str:
        suspect, write = ranked.suspect, ranked.suspect.write
        code = write.builder.code if write.in_container and write.builder else write.spot.code
        why = [suspect.finding.message] if suspect.finding else []
        why.append(sentence("; ".join(ranked.reasons)))
        if not suspect.reached:
            why.append("It was found in the text only.")
        caller = f", run at {self._where(write.spot.place)}" if ranked.place != write.spot.place else ""
        reasons = " ".join(filter(None, why)) or "Nothing in the message rules it out."
        return self._entry(ranked.place, code, reasons, caller)

    def _findings(self) -> list[str]:
        """For the errors that are not about a saved tensor: `check`'s findings, those in the traceback first."""
        reports = (self._workspace.check(path) for path in self._files)
        found = {each.place: each for report in reports for each in report.findings if each.rule == self._error.rule}

        def outside_traceback(place: Place) -> bool:
            places = [place, *(related.place for related in found[place].related)]
            return not any(p.path == at and p.line <= n <= p.end_line for p in places for at, n in self._trail.backward)

        places = sorted(found, key=lambda place: (outside_traceback(place), place))[:SHOWN]
        return [self._entry(at, self._workspace.source(at.path).code(at), found[at].message) for at in places]

    def _lost(self, ranked: list[Ranked]) -> list[str]:
        numbers: dict[str, list[str]] = {}
        for number, each in enumerate(ranked, 1):
            if lost := each.suspect.lost:
                where = f"{self._where(lost.place)}: " if lost.place else ""
                numbers.setdefault(where + self._words.prose(lost.reason), []).append(str(number))
        return [f"{text} (suspect{'s' * (len(which) > 1)} {listed(which)})" for text, which in numbers.items()]

    def _entry(self, place: Place, code: str, why: str, caller: str = "") -> str:
        line_break = "  \n   " if self._markdown else "\n   "
        return f"{self._where(place)}: {self._words.code(code)}{caller}{line_break}{self._words.prose(why)}"

    def _heading(self, text: str) -> str:
        return f"### {text}" if self._markdown else f"{text}:"

    def _text(self, text: str) -> str:
        return escape(text) if self._markdown else text

    def _name(self, path: Path) -> str:
        base = self._workspace.root if self._markdown else Path.cwd()
        return (path.relative_to(base) if base and path.is_relative_to(base) else path).as_posix()

    def _where(self, place: Place) -> str:
        return self._line(place.path, place.line)

    def _line(self, path: Path, line: int) -> str:
        label, uri = f"{self._name(path)}:{line}", f"{path.as_uri()}#L{line}"
        if path.suffix == ".ipynb":
            label, uri = f"{self._name(path)} {self._workspace.source(path).describe_line(line)}", path.as_uri()
        return f"[{escape(label)}]({uri})" if self._markdown else label


def _bullets(points: list[str]) -> str:
    return "\n".join(f"- {point}" for point in points)
