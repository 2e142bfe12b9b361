"""What a hover says of one place in a file. For a variable, a run imagines a write there."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from gradguard.analysis.entries import Entry
from gradguard.analysis.planning import Plan
from gradguard.analysis.questions import Question
from gradguard.analysis.running import execute
from gradguard.autograd.tensors import Action
from gradguard.interpreter.choices import options_of
from gradguard.interpreter.evaluation import Interpreter
from gradguard.interpreter.frames import Site
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, has_shadow, is_likely, shadow_of
from gradguard.limits import LIMITS
from gradguard.project.survey import Survey
from gradguard.rules.story import Insight
from gradguard.stories.insights import Insights, Seen


class Watching(Interpreter):
    """Imagines a write wherever one expression is read or bound, to see what would come of it."""

    def __init__(self, watched: ast.AST, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.watched = watched
        self.seen: list[Seen] = []
        self._read: list[tuple[Value, Site]] = []  # by the statement that is running

    def evaluate(self, node: ast.expr) -> Value:
        value = super().evaluate(node)
        if node is self.watched:
            self._read.append((value, self._imagine(value)))
        return value

    def note_binding(self, target: ast.AST | None, value: Value) -> None:
        super().note_binding(target, value)
        if target is self.watched:
            self._imagine(value)

    def block(self, statements: list[ast.stmt]) -> None:
        function = self.frame.function
        for parameter, _ in function.parameters() if function and statements is function.node.body else ():
            if parameter is self.watched:
                self._imagine(self.frame.names[parameter.arg])
        for statement in statements:
            super().block([statement])
            # The statement that reads it may be the one that saves it.
            while self._read and self._read[-1][1].frame is self.frame and not hasattr(statement, "body"):
                value, site = self._read.pop()
                ended = self.switch(site.path)
                self._imagine(value)
                self.switch(ended)

    def _imagine(self, value: Value) -> Site:
        tape, site = tape_of(self), Site(self.frame, self.watched, self.steps, self.loop_pass, self.path)
        for cond, option in options_of(value.now(self)):
            is_unknown = isinstance(option, Unknown) and not option.plain
            if (
                is_unknown
                and isinstance(option, Unknown)
                and (option.sources or is_likely(option) or has_shadow(option))
            ):
                option = shadow_of(self, option)
            if isinstance(option, TensorValue) and self.logic.meets(cond, self.path):
                action = Action(site, "method", "add_", target=self.watched, refuses_overlap=True)
                tape.write([(cond, option)], action, imagined=True)
                self.seen.append(Seen(tape.writes[-1], tape.simplified(option.base.needs), option.leaf))
        return site


def _node_at(survey: Survey, line: int, column: int) -> tuple[ast.expr | ast.arg | None, list[ast.AST]]:
    """The variable at a position, if any, and the expressions and statements around it, innermost first."""
    offset = len(survey.outline.source.lines[line - 1][: column - 1].encode())
    around: list[ast.AST] = []
    pending: list[ast.AST] = [survey.outline.tree]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if not isinstance(child, (ast.expr, ast.stmt, ast.arg)):
                pending.append(child)
            elif (
                (child.lineno, child.col_offset) <= (line, offset) < (child.end_lineno or 0, child.end_col_offset or 0)
            ):
                around.insert(0, child)
                pending.append(child)
    inner = around[0] if around else None
    is_called = len(around) > 1 and isinstance(around[1], ast.Call) and around[1].func is inner
    return inner if isinstance(inner, (ast.Name, ast.Attribute, ast.arg)) and not is_called else None, around


def insight(plan: Plan, line: int, column: int) -> Insight | None:
    survey = plan.survey
    if (not survey.uses_torch and not plan.drivers) or not 0 < line <= len(survey.outline.source.lines):
        return None
    variable, around = _node_at(survey, line, column)
    statement = next((node for node in around if isinstance(node, ast.stmt)), None)
    is_operation = any(isinstance(node, (ast.Call, ast.AugAssign, ast.Assign, ast.Subscript)) for node in around[:2])
    if statement is None or not (variable or is_operation):
        return None
    question = Question(plan, line)
    # A line with a write has one verdict, wherever on it the cursor is.
    if (written := question.insight()) and (written.is_tensor or variable is None) and _is_on(written, line):
        return written if written.is_tensor else None
    entries = question.entries()
    seen = [_watch(plan, entry, variable) for entry in entries[: LIMITS.watched_launches]] if variable else []
    worst = min(filter(None, seen), key=lambda insight: (insight.danger is None, insight.lost is None), default=None)
    return worst and question.qualified(worst, entries[LIMITS.watched_launches :])


def _is_on(written: Insight, line: int) -> bool:
    return written.spot.place.line <= line <= written.spot.place.end_line


def _watch(plan: Plan, entry: Entry, variable: ast.expr | ast.arg) -> Insight | None:
    """The answer is kept with the entry point's outcome, so asking again costs nothing until the code changes."""
    known, key = (
        plan.outcomes.get(entry).watched,
        (plan.path, variable.lineno, variable.col_offset, variable.end_col_offset),
    )
    if key not in known:
        cautious = entry._replace(is_cautious=True)
        start = execute(plan.files, cautious, plan.outcomes.poll, machine=partial(Watching, variable)).start
        assert isinstance(start.m, Watching)
        known[key] = Insights(start.trace).of(start.m.seen, is_write=False) if start.m.seen else None
    return known[key]
