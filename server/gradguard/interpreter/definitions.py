"""`def` and `class`, with their decorators."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import Choice
from gradguard.interpreter.classes import finish_class
from gradguard.interpreter.frames import Frame
from gradguard.interpreter.functions import Function
from gradguard.interpreter.objects import Class
from gradguard.interpreter.outline import FunctionNode
from gradguard.interpreter.scopes import bind_name
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Const, Lazy, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine


def define_function(m: Machine, node: FunctionNode) -> None:
    owner = m.frame.function.owner if m.frame.function else None
    function = Function(node, m.frame, owner)
    for _, default in function.parameters() if m.frame.function or not m.frame.module.lazy else ():
        if isinstance(default, ast.Name):  # the name may be bound again before the call
            function.defaults[default] = m.evaluate(default)
    bind_name(m, node.name, _decorated(m, node, function))


def define_class(m: Machine, node: ast.ClassDef) -> None:
    outer = m.frame
    bases = [_first(m.evaluate(base)) for base in node.bases]
    cls = Class(node.name, [base for base in bases if isinstance(base, Class)])
    cls.open |= any(isinstance(base, Unknown) and not base.plain for base in bases)
    cls.foreign_base = next((base for base in bases if isinstance(base, Unknown) and base.plain), cls.foreign_base)
    scope = cls.scope = Frame(outer.module, outer, m.path, m.steps)
    cls.node, cls.members = node, scope.names
    scope.called_from, scope.depth = outer.called_from, outer.depth
    for statement in node.body:
        _define_member(m, cls, scope, statement)
    finish_class(m, cls, node)
    bind_name(m, node.name, cls)
    decorated = _decorated(m, node, cls)
    if isinstance(decorated, Class) and decorated is not cls:
        bind_name(m, node.name, decorated)


def _define_member(m: Machine, cls: Class, scope: Frame, statement: ast.stmt) -> None:
    """Most members are never used, so they are worked out when they are."""
    assert scope.parent is not None
    if isinstance(statement, FunctionNode):
        function = Function(statement, scope.parent, cls)
        if not statement.decorator_list:
            scope.names[statement.name] = function
            return
        # `@name.setter` reads the earlier member of the same name.
        view = Frame(scope.module, scope, scope.live, scope.started)
        view.names = {statement.name: scope.names[statement.name]} if statement.name in scope.names else {}
        scope.names[statement.name] = Lazy(lambda: m.isolated(lambda: _decorated(m, statement, function), view))
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
        value = statement.value
        member = Lazy(lambda: m.evaluate_in(scope, value))
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            if isinstance(target, ast.Name):
                shadows = isinstance(value, ast.Name) and value.id == target.id
                scope.names[target.id] = m.evaluate_in(scope, value) if shadows else member
    elif not isinstance(statement, (ast.Expr, ast.AnnAssign, ast.Pass)):
        with m.at(statement, scope):
            m.block([statement])


def _decorated(m: Machine, node: FunctionNode | ast.ClassDef, value: Value) -> Value:
    for expression in reversed(node.decorator_list):
        head = m.evaluate(expression.func if isinstance(expression, ast.Call) else expression)
        if isinstance(head, Unknown) or (isinstance(head, Function) and not _worth_running(m, head)):
            continue
        decorator = m.evaluate(expression) if isinstance(expression, ast.Call) else head
        m.node = expression
        result = value if isinstance(decorator, Unknown) else _first(decorator.call(m, Args([value])))
        if not isinstance(result, (Unknown, Const)):
            if isinstance(result, Function) and result is not value and result.scope.function:
                result.wraps = value
            value = result
    return value


def _worth_running(m: Machine, decorator: Function) -> bool:
    """A long decorator documents, logs or checks. In a script, one that wraps nothing may fill a registry."""
    outline = decorator.scope.module.outline
    code = outline.vocabulary(decorator.node)
    if code.statements <= LIMITS.wrapper_statements or outline.origin == "stub" or m.libraries.changes_modes(code):
        return True
    inner = (node for node in ast.walk(decorator.node) if isinstance(node, FunctionNode) and node is not decorator.node)
    return not m.home.lazy and outline.origin == "project" and not any(node.args.vararg for node in inner)


def _first(value: Value) -> Value:
    """A definition is one thing: of several, the first that can be followed."""
    if isinstance(value, Choice):
        return next(
            (option for option in value.parts() if not isinstance(option, (Unknown, Const))), value.options[0][1]
        )
    return value
