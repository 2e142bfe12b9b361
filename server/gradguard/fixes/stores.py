"""Detaches a value on its way into a running average or a memory, which are meant to hold no graph at all.

Unlike a recurrent state, these are constants in the step that fills them too.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator

from gradguard.analysis.transcripts import Read, span_of
from gradguard.fixes.candidate import Candidate, Case, need, quoted, require
from gradguard.fixes.detaching import CONSTANT, detached, kept_values
from gradguard.fixes.loops import field_of
from gradguard.fixes.names import GROWS, binds, calls, dotted, method, reads, receiver
from gradguard.fixes.syntax import File, Splice

_DRAWS = ("sample", "choice", "choices", "randint", "randrange", "randperm", "integers")


def detach_on_the_way_in(case: Case) -> Iterator[Candidate]:
    file, statement = case.statement(need(case.story.carry).spot)
    is_store = _is_average(case, file, statement) or _fills_slot(statement) or _is_first_value(file, statement)
    parts = kept_values(case, file, statement)
    require(parts and (_adds_to_memory(file, statement) or (is_store and _runs_once_a_step(case, file, parts))))
    splices: list[Splice] = [splice for part in parts for splice in detached(case, file, part)[0]]
    names = " and ".join(quoted(file.code(part)) for part in parts)
    title = f"Detach {names} before storing, so that only values are kept"
    yield Candidate(title, CONSTANT, list(dict.fromkeys(splices)), "updates", last_if_it_cuts=True)


def stays_full(file: File, store: str) -> bool:
    """Code that draws from a store, or limits its length, means it to stay full."""
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Name | ast.Attribute) and field_of(dotted(node) or "") == store:
            parent = file.parent[node]
            draws = [call for call in calls(file.scope(node), *_DRAWS) if call.args]
            if isinstance(parent, ast.Subscript) and (_takes_latest(parent.slice) or draws):
                return True
            if getattr(parent, "attr", "") in ("pop", "popleft") or any(node in ast.walk(call) for call in draws):
                return True
            if isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value and method(parent.value) == "deque":
                return True
    return False


def _takes_latest(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice) and isinstance(index.lower, ast.UnaryOp)


def _adds_to_memory(file: File, statement: ast.stmt) -> bool:
    """To one that is drawn from at random. A window of the latest entries may be a recurrence."""
    call = getattr(statement, "value", statement)
    store = dotted(receiver(call) or call) if method(call) in GROWS else None
    return store is not None and stays_full(file, field_of(store)) and bool(calls(file.tree, *_DRAWS))


def _fills_slot(statement: ast.stmt) -> bool:
    """`bank[indices] = features`."""
    targets = getattr(statement, "targets", [])
    return any(isinstance(target, ast.Subscript) and reads(target.slice) for target in targets)


def _is_first_value(file: File, statement: ast.stmt) -> bool:
    """`if first is None: first = loss`."""
    branch = file.parent[statement]
    if not isinstance(branch, ast.If) or not isinstance(test := branch.test, ast.Compare):
        return False
    is_unset = isinstance(test.ops[0], ast.Is) == (statement in branch.body)
    return is_unset and ast.unparse(test.comparators[0]) == "None" and dotted(test.left) in binds(statement)


def _is_average(case: Case, file: File, statement: ast.stmt) -> bool:
    """It mixes two values by weights that add up to one, and that are not learnt."""
    nodes = list(ast.walk(statement))
    numbers = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, float)]
    if any(math.isclose(a + b, 1) for index, a in enumerate(numbers) for b in numbers[:index]):
        return True
    weights = [call.args[-1] for call in calls(statement, "lerp", "lerp_") if call.args]
    for node in nodes:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and getattr(node.left, "value", None) == 1:
            weights.append(node.right)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
            for step, weight in ((node.left, node.right), (node.right, node.left)):
                is_step = isinstance(step, ast.BinOp) and isinstance(step.op, ast.Sub)
                weights += [weight] if is_step and dotted(getattr(step, "right", step)) in binds(statement) else []
    return bool(weights) and not any(case.had_graph(file, weight) for weight in weights)


def _runs_once_a_step(case: Case, file: File, parts: list[ast.expr]) -> bool:
    """Else one backward may be meant to go through several of its runs."""
    return all(
        run.reads.get(file.path, {}).get(span_of(part), Read()).graphs <= len(run.lessons)
        for run in case.transcripts
        for part in parts
    )
