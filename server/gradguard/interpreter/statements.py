"""Executes statements. Both arms of an undecided test run, each on its own paths."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.definitions import define_class, define_function
from gradguard.interpreter.expressions import OPERATORS, test
from gradguard.interpreter.frames import Handler
from gradguard.interpreter.loops import execute_for, execute_while
from gradguard.interpreter.modules import bind_import
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.operators import augmented
from gradguard.interpreter.outline import nested_statements
from gradguard.interpreter.patterns import execute_match
from gradguard.interpreter.scopes import assign, bind_name, frame_of, read_name
from gradguard.interpreter.unknowns import Sample, label_of
from gradguard.interpreter.values import LONG, NONE, Const, Value, integer

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine


def _expression(m: Machine, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        m.evaluate(node.value)


def _assign(m: Machine, node: ast.Assign) -> None:
    first = node.targets[0]
    if isinstance(first, (ast.Tuple, ast.List)) and not any(isinstance(e, ast.Starred) for e in first.elts):
        m.expected_length = len(first.elts)
    value = m.evaluate(node.value)
    m.expected_length = None
    for target in node.targets:
        m.node = node
        assign(m, target, value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        value = m.evaluate(node.value)
        m.node = node
        assign(m, node.target, m.libraries.annotated(m, value, node.annotation))


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    target, operator = node.target, OPERATORS[type(node.op)]
    if isinstance(target, ast.Name):
        old, change = m.evaluate(target), m.evaluate(node.value)
        m.node = node
        if isinstance(old, Const) and m.loop_pass:
            change = _for_all_passes(m, node, old, change, _counted_since(m, target.id))
        assign(m, target, augmented(m, operator, old, change))
        return
    assert isinstance(target, (ast.Attribute, ast.Subscript))
    owner = m.evaluate(target.value)
    index = m.evaluate(target.slice) if isinstance(target, ast.Subscript) else NONE
    m.node = target
    old = owner.item(m, index) if isinstance(target, ast.Subscript) else owner.attribute(m, target.attr).now(m)
    change = m.evaluate(node.value)
    m.node = node
    if isinstance(old, Const) and isinstance(owner, Instance):
        change = _for_all_passes(m, node, old, change, owner.site.time)
    value = augmented(m, operator, old, change)
    m.node = node
    m.note_binding(target, value)
    if isinstance(target, ast.Subscript):
        owner.set_item(m, index, value)
    elif value is not old:
        owner.set_attribute(m, target.attr, value)


def _for_all_passes(m: Machine, node: ast.AugAssign, old: Const, change: Value, since: int) -> Value:
    """A counter also counts the passes that were skipped."""
    step, weight = integer(change), m.passes_since(since)
    if step is None or weight == 1 or integer(old) is None or not isinstance(node.op, (ast.Add, ast.Sub)):
        return change
    return Sample(step * weight, m.plain(), assumed=weight >= LONG - 2)


def _counted_since(m: Machine, name: str) -> int:
    """When a variable last started counting: inside the innermost loop that also resets it."""
    since, current = frame_of(m, name).started, m.loop_pass
    while current is not None and current.started >= since:
        statements = nested_statements(current.loop) if isinstance(current.loop, ast.stmt) else ()
        targets = (target for s in statements if isinstance(s, ast.Assign) for target in s.targets)
        if any(isinstance(n, ast.Name) and n.id == name for target in targets for n in ast.walk(target)):
            return current.started + 1
        current = current.outer
    return since


def _if(m: Machine, node: ast.If) -> None:
    logic = m.logic
    cond = test(m, node.test, node.body, node.orelse)
    if cond == TRUE and _is_length_check(m, node):
        return  # lengths are approximate, and code that always raised would not have been kept
    if cond <= TRUE:
        m.block(node.body if cond else node.orelse)
        return
    entry, earlier, m.raised = m.path, m.raised, FALSE
    then = m.narrow(cond)
    m.block(node.body)
    after = m.switch(otherwise := logic.without(entry, cond))
    m.block(node.orelse)
    if after == then and m.path == otherwise:
        m.switch(entry)
    else:
        m.join(after)
    if m.path and m.raised:
        # Carrying on as if nothing was raised keeps conditions small; `dead` still rules those paths out.
        m.join(m.raised)
        m.raised = FALSE
    m.raised = logic.either(m.raised, earlier)


def _is_length_check(m: Machine, node: ast.If) -> bool:
    only_raises = isinstance(node.body[0], ast.Raise) and not node.orelse and not m.handlers
    return only_raises and "len" in m.frame.module.outline.vocabulary(node.test).calls


def _return(m: Machine, node: ast.Return) -> None:
    value = m.evaluate(node.value) if node.value else NONE
    frame = m.frame
    if path := m.switch(FALSE):
        m.node = node
        frame.returns.append((path, value))
        if path != frame.live:
            frame.live = m.logic.without(frame.live, path)


def _raise(m: Machine, node: ast.Raise) -> None:
    if not m.throw(label_of(node.exc) if node.exc else ""):
        m.halt()


def _assert(m: Machine, node: ast.Assert) -> None:
    if isinstance(node.test, ast.Constant) and not node.test.value:
        m.halt()


def _break(m: Machine, node: ast.Break) -> None:
    m.frame.broke = m.logic.either(m.frame.broke, m.switch(FALSE))


def _continue(m: Machine, node: ast.Continue) -> None:
    m.frame.continued = m.logic.either(m.frame.continued, m.switch(FALSE))


def _try(m: Machine, node: ast.Try) -> None:
    """A handler runs only for what the body was seen to raise."""
    entry, clauses = m.path, [Handler(_caught_names(clause), m.frame) for clause in node.handlers]
    m.handlers.append(clauses)
    try:
        m.block(node.body)
    finally:
        m.handlers.pop()
    m.block(node.orelse)
    for clause, handler in zip(node.handlers, clauses, strict=True):
        if handler.caught:
            finished = m.switch(handler.caught)
            if clause.name:
                bind_name(m, clause.name, m.plain())
            m.block(clause.body)
            m.join(finished)
    if node.finalbody:
        finished = m.switch(entry)
        m.block(node.finalbody)
        m.narrow(finished)


def _caught_names(clause: ast.ExceptHandler) -> frozenset[str] | None:
    types = clause.type.elts if isinstance(clause.type, ast.Tuple) else [clause.type] if clause.type else []
    names = frozenset(map(label_of, types))
    return None if not names or names & {"Exception", "BaseException"} else names


def _with(m: Machine, node: ast.With | ast.AsyncWith, level: int = 0) -> None:
    if level == len(node.items):
        m.block(node.body)
        return
    item = node.items[level]
    ends: list[Cond] = []

    def body(bound: Value) -> None:
        entry = m.path
        m.node = node
        if item.optional_vars:
            assign(m, item.optional_vars, bound)
        _with(m, node, level + 1)
        ends.append(m.switch(entry))  # the manager leaves on every path that entered
        m.node = item.context_expr

    manager, entry = m.evaluate(item.context_expr), m.path
    m.node = item.context_expr
    manager.within(m, body)
    if not ends:
        m.switch(entry)
        body(m.plain())
    m.switch(FALSE)
    for end in ends:
        m.join(end)


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            m.evaluate(target.value).delete_item(m, m.evaluate(target.slice))
        elif isinstance(target, ast.Attribute):
            m.evaluate(target.value).delete_attribute(m, target.attr)


def _declare(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    frame = m.frame
    frame.declared = frame.declared or {}
    for name in node.names:
        read_name(m, name)  # a lazy module binds it now, not over the new value later
        holder = frame.parent if isinstance(node, ast.Nonlocal) else None
        while holder is not None and name not in holder.names:
            holder = holder.parent
        frame.declared[name] = holder or frame.module.frame


EXECUTORS: dict[type, Callable[[Machine, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.For: execute_for,
    ast.AsyncFor: execute_for,
    ast.While: execute_while,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Break: _break,
    ast.Continue: _continue,
    ast.Try: _try,
    getattr(ast, "TryStar", ast.Try): _try,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Match: execute_match,
    ast.Delete: _delete,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.Import: bind_import,
    ast.ImportFrom: bind_import,
    ast.FunctionDef: define_function,
    ast.AsyncFunctionDef: define_function,
    ast.ClassDef: define_class,
}
