"""Cuts a program down while PyTorch and gradguard still disagree on it in the same way."""

import ast
import re

from tests.differential.generator import HEADER
from tests.differential.judge import compare, torch_verdict

IMPORTS = HEADER.count("import ")
_SECOND_NAME = re.compile(r"^ *(\w+) = ([a-z]\w*)$", re.MULTILINE)


def shrink(text):
    wanted = compare(text)

    def holds(tree):
        try:
            candidate = ast.unparse(tree) + "\n"
            # PyTorch is the cheaper of the two, and refuses most candidates.
            return torch_verdict(candidate)[0] == wanted.kind and _sort(compare(candidate)) == _sort(wanted)
        except SyntaxError:
            return False

    tree = ast.parse(text)
    while _cut_statements(tree, tree, holds) or _cut_expressions(tree, holds):
        tree = _without_second_names(tree, holds)
    return ast.unparse(tree) + "\n"


def _sort(comparison):
    """Cutting the calls to a function must not turn its finding into one that assumes a caller."""
    return comparison.outcome, any(a.kind == "entry" for f in comparison.findings for a in f.story.assumptions)


def _without_second_names(tree, holds):
    for second, _ in _SECOND_NAME.findall(ast.unparse(tree)):
        text = ast.unparse(tree)
        if first := dict(_SECOND_NAME.findall(text)).get(second):
            renamed = ast.parse(re.sub(rf"\b{second}\b", first, text))
            tree = renamed if holds(renamed) else tree
    return tree


def _cut_statements(tree, node, holds):
    changed = False
    for field in ("body", "orelse"):
        body = getattr(node, field, [])
        for index in reversed(range(IMPORTS if node is tree else 0, len(body))):
            statement = body[index]
            inner = [getattr(statement, part) for part in ("body", "orelse") if getattr(statement, part, None)]
            for replacement in [[], *inner]:
                setattr(node, field, body[:index] + replacement + body[index + 1 :])
                if holds(tree):
                    body, changed = getattr(node, field), True
                    break
            else:
                setattr(node, field, body)
                changed |= _cut_statements(tree, statement, holds)
    return changed


def _cut_expressions(tree, holds):
    changed = False
    for node in list(ast.walk(tree)):
        while isinstance(node, ast.Assign | ast.AugAssign | ast.Return) and _cut_value(tree, node, holds):
            changed = True
    return changed


def _cut_value(tree, statement, holds):
    value = statement.value
    for statement.value in _operands(value):
        if holds(tree):
            return True
    statement.value = value
    return False


def _operands(value):
    match value:
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.Call(ast.Attribute(owner), arguments):
            return [owner, *arguments]
        case ast.Call(_, arguments):
            return arguments
        case ast.Subscript(owner) | ast.Attribute(owner) | ast.UnaryOp(_, owner):
            return [owner]
    return []
