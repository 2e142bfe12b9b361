"""Puts the answer to a pasted error together, as Markdown or as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradguard.analysis.workspace import Workspace
from gradguard.explain.cuts import cuts_before
from gradguard.explain.frames import Frame, Line, locate
from gradguard.explain.meaning import meaning, where_to_look
from gradguard.explain.message import Pasted, read_error
from gradguard.explain.ranking import Ranked, Trail, rank
from gradguard.explain.search import Search
from gradguard.rules import RULES, finding_for
from gradguard.rules.finding import Finding
from gradguard.rules.markdown import MarkdownWords, escape, hyperlink
from gradguard.rules.words import Words, join, listed, sentence
from gradguard.source.cells import Cells
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place, SourceError

SHOWN = 5
LONGEST_EXCERPT = 300
RAISED_AT_THE_WRITE = ("leaf-write", "overlap", "out-argument")
RAISED_BY_BACKWARD = ("saved-modified", "freed-graph", "cut-graph")
NOT_RECOGNISED = (
    "This text holds none of PyTorch's errors about in-place writes, freed graphs or missing gradients. "
    "Include the line that starts with `RuntimeError:`."
)
_RUN = "To be certain, run the program as `gradguard run train.py`, or the cell within `with gradguard.watch():`."


def explain_error(workspace: Workspace, text: str, *, markdown: bool = True) -> str:
    error = read_error(text)
    if error is None:
        return f"{NOT_RECOGNISED}\n"
    return explanation(Search.of([workspace], workspace.root if markdown else Path.cwd()), error, markdown=markdown)


def explanation(search: Search, error: Pasted, *, markdown: bool = True, origin: str | None = None) -> str:
    """`origin` is where the text came from. In Markdown, nothing from it or from the project can become a link."""
    return "\n\n".join(_Answer(search, error, markdown).paragraphs(origin)) + "\n"


class _Answer:
    def __init__(self, search: Search, error: Pasted, markdown: bool) -> None:
        self._search, self._error, self._markdown = search, error, markdown
        self._words = MarkdownWords(lambda place: ("", "")) if markdown else Words(self._where)
        self._files: list[Path] = []
        self._unread: list[str] = []
        for path in sorted(search.files):
            try:
                search.source(path).parse()
                self._files.append(path)
            except SourceError as problem:
                self._unread.append(f"{self._text(search.name(path))}: {self._text(problem.message)}")
        self._trail = Trail(self._locate(error.frames), self._locate(error.forward_frames), search.active)

    def paragraphs(self, origin: str | None) -> Iterator[str]:
        if origin:
            excerpt = textwrap.shorten(self._error.excerpt, LONGEST_EXCERPT, placeholder=" ...")
            yield f"Read from {self._text(origin)}: {self._text(excerpt)}"
        rule = RULES[self._error.rule]
        yield self._heading("What the message says")
        lost: list[str] = []
        if rule.name == "saved-modified":
            yield "An operation saved a tensor for backward, and the tensor was changed in place before backward ran."
            yield _bullets([*map(self._words.prose, meaning(self._error)), *self._traceback_points()])
            suspects = [suspect for path in self._files for suspect in self._search.files[path].suspects(path)]
            ranked = rank(suspects, self._error, self._trail, self._search.source)[:SHOWN]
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
        needs_a_run = rule.name in RAISED_BY_BACKWARD
        stale = self._error.tensor and self._error.tensor.may_be_linear_weight
        yield f"{_RUN} " * needs_a_run + f"`gradguard explain {'stale-graph' if stale else rule.name}` shows the fixes."

    def _locate(self, frames: Sequence[Frame]) -> list[Line]:
        return locate(frames, self._files, self._search.source, self._search.active)

    def _traceback_points(self) -> list[str]:
        error, points = self._error, []
        if error.forward_frames:
            hint = self._words.prose(where_to_look(error))
            points.append(join([f"It was saved at {self._frame(error.forward_frames[-1])}.", hint]))
        if error.frames:
            in_backward = error.rule in RAISED_BY_BACKWARD
            subject = "The backward that failed is" if in_backward else "PyTorch stopped"
            points.append(f"{subject} at {self._frame(error.frames[-1])}.")
        return points

    def _frame(self, frame: Frame) -> str:
        """A frame that is not found in the files is told as the traceback tells it."""
        where = self._line(*lines[0]) if (lines := self._locate([frame])) else self._text(frame.label)
        return f"{where}: {self._words.code(frame.code)}" if frame.code else where

    def _message(self, finding: Finding) -> str:
        """With lines as the user counts them."""

        def where(place: Place) -> str:
            source = self._search.source(place.path)
            line = source.describe_line(place.line)
            return line if place.path == finding.place.path else f"{place.path.name} {line}"

        return finding_for(finding.story, where).message if finding.story else finding.message

    def _suspect(self, ranked: Ranked) -> str:
        suspect, write = ranked.suspect, ranked.suspect.write
        code = write.builder.code if write.in_container and write.builder else write.spot.code
        why = [self._message(suspect.finding)] if suspect.finding else []
        why.append(sentence("; ".join(ranked.reasons)))
        if not suspect.reached:
            why.append("It was found in the text only.")
        caller = f", run at {self._where(write.spot.place)}" if ranked.place != write.spot.place else ""
        reasons = " ".join(filter(None, why)) or "Nothing in the message rules it out."
        return self._entry(f"{self._where(ranked.place)}: {self._words.code(code)}{caller}", reasons)

    def _findings(self) -> list[str]:
        """For the errors that are not about a saved tensor: `check`'s findings, those in the traceback first."""
        reports = (self._search.files[path].check(path) for path in self._files)
        found = {each.place: each for report in reports for each in report.findings if each.rule == self._error.rule}

        def outside_traceback(place: Place) -> bool:
            places = [place, *(related.place for related in found[place].related)]
            return not any(p.path == at and p.line <= n <= p.end_line for p in places for at, n in self._trail.backward)

        places = sorted(found, key=lambda place: (outside_traceback(place), place))[:SHOWN]
        codes = {at: self._words.code(self._search.source(at.path).code(at)) for at in places}
        entries = [self._entry(f"{self._where(at)}: {codes[at]}", self._message(found[at])) for at in places]
        if self._error.rule in RAISED_AT_THE_WRITE and self._error.frames and all(map(outside_traceback, places)):
            entries.insert(0, self._entry(self._frame(self._error.frames[-1]), "PyTorch refuses this write at once."))
        if self._error.rule == "cut-graph" and all(map(outside_traceback, places)):
            entries[:0] = self._cuts_in_text()[:SHOWN]
        return entries

    def _cuts_in_text(self) -> list[str]:
        entries: dict[Place, str] = {}
        for path, line in reversed(self._trail.backward):
            source = self._search.source(path)
            for node, reason in cuts_before(source.parse(), line):
                place = source.place(node)
                subject = f"{self._where(place)}: {self._words.code(source.code(place))}"
                entries.setdefault(place, self._entry(subject, f"{reason} It was found in the text only."))
        return list(entries.values())

    def _lost(self, ranked: list[Ranked]) -> list[str]:
        numbers: dict[str, list[str]] = {}
        for number, each in enumerate(ranked, 1):
            if lost := each.suspect.lost:
                where = f"{self._where(lost.place)}: " if lost.place else ""
                numbers.setdefault(where + self._words.prose(lost.reason), []).append(str(number))
        return [f"{text} (suspect{'s' * (len(which) > 1)} {listed(which)})" for text, which in numbers.items()]

    def _entry(self, subject: str, why: str) -> str:
        line_break = "  \n   " if self._markdown else "\n   "
        return f"{subject}{line_break}{self._words.prose(why)}"

    def _heading(self, text: str) -> str:
        return f"### {text}" if self._markdown else f"{text}:"

    def _text(self, text: str) -> str:
        return escape(text) if self._markdown else text

    def _where(self, place: Place) -> str:
        return self._line(place.path, place.line)

    def _line(self, path: Path, line: int) -> str:
        name, source = self._search.name(path), self._search.source(path)
        cell, inner = source.to_cell(line) if isinstance(source, Cells) else (0, line)
        label, fragment = f"{name}:{inner}", f"L{inner}"
        if isinstance(source, Notebook):
            label, fragment = f"{name} {source.describe_line(line)}", f"C{cell + 1}L{inner}"
        return hyperlink(label, f"{self._search.uri(path)}#{fragment}") if self._markdown else label


def _bullets(points: list[str]) -> str:
    return "\n".join(f"- {point}" for point in points)
