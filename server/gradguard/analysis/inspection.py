"""What a hover says of one place in a file."""

from __future__ import annotations

import ast

from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.planning import Plan
from gradguard.analysis.questions import Question
from gradguard.analysis.watching import Variable, Watches
from gradguard.limits import LIMITS
from gradguard.project.survey import Survey
from gradguard.rules.story import Insight
from gradguard.stories.lines import Line


def _node_at(survey: Survey, line: int, column: int) -> tuple[Variable | None, list[ast.AST]]:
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
    return inner if isinstance(inner, Variable) and not is_called else None, around


def insight(plan: Plan, watches: Watches, line: int, column: int) -> Insight | None:
    survey = plan.survey
    if (not survey.uses_torch and not plan.drivers) or not 0 < line <= len(survey.outline.source.lines):
        return None
    variable, around = _node_at(survey, line, column)
    statement = next((node for node in around if isinstance(node, ast.stmt)), None)
    is_operation = any(isinstance(node, (ast.Call, ast.AugAssign, ast.Assign, ast.Subscript)) for node in around[:2])
    if statement is None or not (variable or is_operation):
        return None
    question = Question(plan, line)
    entries = question.entries()
    # A line with a write has one verdict, wherever on it the cursor is.
    written = question.insight() if any(_writes(plan.outcomes.get(it), question.lines) for it in entries) else None
    if written and (written.is_tensor or variable is None) and _is_on(written, line):
        return written if written.is_tensor else None
    seen = [watches.insight(it, plan.path, variable) for it in entries[: LIMITS.watched_launches]] if variable else []
    worst = min(filter(None, seen), key=lambda insight: (insight.danger is None, insight.lost is None), default=None)
    return worst and question.qualified(worst, entries[LIMITS.watched_launches :])


def _is_on(written: Insight, line: int) -> bool:
    return written.spot.place.line <= line <= written.spot.place.end_line


def _writes(outcome: Outcome, lines: list[Line]) -> bool:
    return any(line in outcome.lines.written or line in outcome.lines.lost for line in lines)


def prepare(plan: Plan, watches: Watches) -> None:
    """Makes the launches that most hovers in the file read."""
    executed = (line for driver in plan.drivers for path, line in driver.lines.executed if path == plan.path)
    if first := min(executed, default=None):
        question = Question(plan, first)
        for entry in question.entries()[: LIMITS.watched_launches]:
            watches.prepare(entry, plan.path)
        question.insight()
