"""Finds nodes in one file, and says where text goes to add, move or remove a statement."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from gradguard.analysis.transcripts import Span, span_of
from gradguard.source.text import Place, Source

Located = ast.expr | ast.stmt | ast.keyword | ast.arg
Loop = ast.For | ast.AsyncFor | ast.While
Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = Function | ast.Lambda | ast.ClassDef | ast.Module


class NotApplicable(Exception):
    """The code does not have the shape that a rewrite needs."""


@dataclass(frozen=True, order=True)
class Splice:
    """An edit, by offsets."""

    path: Path
    start: int
    end: int
    text: str


class File:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.source = path, text, Source(path, text)
        self.tree = self.source.parse()
        self._starts = line_starts(text)
        self.parent = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def span(self, node: Located) -> tuple[int, int]:
        return self._span(self.source.place(node))

    def code(self, node: Located) -> str:
        return self.text[slice(*self.span(node))]

    def statement(self, place: Place) -> ast.stmt:
        """The innermost statement that holds a place."""
        start, end = self._span(place)
        found = None
        todo: list[ast.AST] = [self.tree]
        while todo:
            for child in ast.iter_child_nodes(todo.pop()):
                if isinstance(child, ast.excepthandler | ast.match_case):
                    todo.append(child)
                elif isinstance(child, ast.stmt) and child.lineno <= place.line <= (child.end_lineno or 0):
                    first, last = self.span(child)
                    if first <= start and end <= last:
                        found, todo = child, [child]
                        break
        if found is None:
            raise NotApplicable
        return found

    def expression(self, place: Place) -> ast.expr:
        """The expression that fills a place exactly."""
        for node in ast.walk(self.statement(place)):
            if isinstance(node, ast.expr) and node.lineno == place.line and self.source.place(node) == place:
                return node
        raise NotApplicable

    def expression_at(self, span: Span) -> ast.expr:
        for node in self.parent:
            if isinstance(node, ast.expr) and span_of(node) == span:
                return node
        raise NotApplicable

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first, up to and including the node's scope."""
        while node in self.parent:
            node = self.parent[node]
            yield node
            if isinstance(node, Scope):
                return

    def scope(self, node: ast.AST) -> ast.AST:
        return [node, *self.ancestors(node)][-1]

    def enclosing(self, statement: ast.stmt) -> list[ast.stmt]:
        """A statement and those around it in its scope, innermost first."""
        around = (node for node in self.ancestors(statement) if not isinstance(node, Scope))
        return [statement, *(node for node in around if isinstance(node, ast.stmt))]

    def loops(self, statement: ast.stmt) -> list[Loop]:
        return [node for node in self.enclosing(statement)[1:] if isinstance(node, Loop)]

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parent[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def holds(self, node: Located, place: Place) -> bool:
        if place.path != self.path:
            return False
        (first, last), (start, end) = self.span(node), self._span(place)
        return first <= start and end <= last

    def changed_lines(self, text: str) -> set[int]:
        """Those of the simple statements that differ in another text, or that come after an insertion."""
        blocks = SequenceMatcher(None, self.source.lines, text.split("\n"), autojunk=False).get_opcodes()
        lines = {n + 1 for tag, first, end, _, _ in blocks if tag != "equal" for n in range(first, max(end, first + 1))}
        simple = (node for node in self.parent if isinstance(node, ast.stmt) and not hasattr(node, "body"))
        spans = (range(node.lineno, (node.end_lineno or 0) + 1) for node in simple)
        return lines.union(*(span for span in spans if not lines.isdisjoint(span)))

    def replace(self, node: Located, text: str) -> Splice:
        """Leaves alone what the old and the new text start and end with."""
        (start, end), old = self.span(node), self.code(node)
        head = _shared(old, text)
        tail = _shared(old[head:][::-1], text[head:][::-1])
        return Splice(self.path, start + head, end - tail, text[head : len(text) - tail])

    def insert(self, offset: int, text: str) -> Splice:
        return Splice(self.path, offset, offset, text)

    def indent(self, statement: ast.stmt) -> str:
        """Only for a statement that has its lines to itself."""
        start, end = self.span(statement)
        before, after = self.text[self._starts[statement.lineno - 1] : start], self.text[end : self._end(statement)]
        is_elif = isinstance(statement, ast.If) and self.text.startswith("elif", start)
        decorated = bool(getattr(statement, "decorator_list", None))
        if before.strip() or after.strip()[:1] not in ("", "#") or is_elif or decorated:
            raise NotApplicable
        return before

    @property
    def indent_unit(self) -> str:
        first = re.search(r":[ \t]*\n+([ \t]+)\S", self.text)
        return first[1] if first else "    "

    def lines_of(self, statements: Sequence[ast.stmt], *, comments: bool = True) -> list[str]:
        """The statements' lines, without their indentation."""
        lines = []
        for statement in statements:
            indent = self.indent(statement)
            _refuse_long_strings(statement)
            if comments:
                text = self.text[self._starts[self._first_line(statement) - 1] : self._end(statement)]
            else:
                text = self.code(statement)
            lines += [line.removeprefix(indent) for line in text.split("\n")]
        return lines

    def before(self, statement: ast.stmt, lines: Sequence[str]) -> Splice:
        indent = self.indent(statement)
        text = "".join(f"{indent}{line}\n" if line else "\n" for line in lines)
        return self.insert(self._starts[self._first_line(statement) - 1], text)

    def after(self, statement: ast.stmt, lines: Sequence[str]) -> Splice:
        # At the end of the last line, so that in a notebook the text stays in the statement's cell.
        indent = self.indent(statement)
        return self.insert(self._end(statement), "".join(f"\n{indent}{line}" if line else "\n" for line in lines))

    def below(self, function: ast.stmt, lines: Sequence[str]) -> Splice:
        """After a statement, on a line of its own, so that the last line of its body may be removed too."""
        indent = self.text[self._starts[function.lineno - 1] : self.span(function)[0]]
        text = "".join(f"{indent}{line}\n" if line else "\n" for line in lines)
        end = self._end(function)
        return self.insert(end + 1, text) if end < len(self.text) else self.insert(end, "\n" + text)

    def remove_lines(self, node: ast.expr) -> Splice:
        return Splice(self.path, self._starts[node.lineno - 1], self._starts[node.end_lineno or node.lineno], "")

    def remove(self, statement: ast.stmt, *, comments: bool = True) -> Splice:
        self.indent(statement)
        if len(self.block(statement)) == 1:
            return Splice(self.path, *self.span(statement), "pass")
        first = self._first_line(statement) if comments else statement.lineno
        return Splice(self.path, self._starts[first - 1], min(self._end(statement) + 1, len(self.text)), "")

    def has_gap_after(self, statement: ast.stmt) -> bool:
        return self.text.startswith("\n\n", self._end(statement))

    def remove_run(self, statements: Sequence[ast.stmt]) -> list[Splice]:
        """Remove consecutive statements, with the blank line that sets them apart."""
        end = self._end(statements[-1]) + 1
        gap = [Splice(self.path, end, end + 1, "")] if self.has_gap_after(statements[-1]) else []
        return [*map(self.remove, statements), *gap]

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> list[Splice]:
        """Put consecutive statements under a new `with`."""
        for statement in statements:
            self.indent(statement)
            _refuse_long_strings(statement)
        first, last = statements[0].lineno, statements[-1].end_lineno or 0
        indent, unit = self.indent(statements[0]), self.indent_unit
        splices = [self.insert(self.span(statements[0])[0], f"{header}\n{indent}{unit}")]
        rest = (line for line in range(first, last) if self.source.lines[line].strip())
        return splices + [self.insert(self._starts[line], unit) for line in rest]

    def _span(self, place: Place) -> tuple[int, int]:
        if place.end_line > len(self._starts):
            raise NotApplicable
        return self._starts[place.line - 1] + place.column - 1, self._starts[place.end_line - 1] + place.end_column - 1

    def _end(self, statement: ast.stmt) -> int:
        line = (statement.end_lineno or statement.lineno) - 1
        return self._starts[line] + len(self.source.lines[line])

    def _first_line(self, statement: ast.stmt) -> int:
        """Comments directly above a statement belong to it, but not those that open a file."""
        block = self.block(statement)
        index = block.index(statement)
        floor = block[index - 1].end_lineno if index else getattr(self.parent[statement], "lineno", statement.lineno)
        line = statement.lineno
        while line - 1 > (floor or 0) and self.source.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line


def line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n")[:-1])]


def _shared(old: str, new: str) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _refuse_long_strings(statement: ast.stmt) -> None:
    """Indenting a string's lines would change its value."""
    for node in ast.walk(statement):
        is_text = isinstance(node, ast.JoinedStr) or (
            isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
        )
        if is_text and isinstance(node, ast.expr) and node.lineno != node.end_lineno:
            raise NotApplicable
