"""Rewrites one statement or expression with libcst, which keeps its comments and spacing."""

from __future__ import annotations

import ast

import libcst as cst

from gradguard.fixes.syntax import File, NotApplicable, Splice

_MODULE = cst.Module([])
# Loosest first. Anything that is not listed binds more loosely than all of these, or is an atom.
_PRECEDENCE = [
    (cst.BitOr,),
    (cst.BitXor,),
    (cst.BitAnd,),
    (cst.LeftShift, cst.RightShift),
    (cst.Add, cst.Subtract),
    (cst.Multiply, cst.Divide, cst.FloorDivide, cst.Modulo, cst.MatrixMultiply),
    (cst.Power,),
]
_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.BaseNumber, cst.List)


def out_of_place(file: File, statement: ast.AugAssign, *, keep_dtype: bool) -> Splice:
    """`x *= a + b` becomes `x = x * (a + b)`."""
    try:
        line = cst.ensure_type(cst.parse_statement(file.code(statement) + "\n"), cst.SimpleStatementLine)
    except cst.ParserSyntaxError:
        raise NotApplicable from None
    old = cst.ensure_type(line.body[0], cst.AugAssign)
    operator = getattr(cst, type(old.operator).__name__.removesuffix("Assign"))
    right = old.value if _binds_tighter(old.value, operator) else _parenthesised(old.value)
    gap = old.operator.whitespace_after  # type: ignore[attr-defined]
    spaced = operator() if gap.empty else operator(whitespace_after=gap)
    value: cst.BaseExpression = cst.BinaryOperation(old.target, spaced, right)
    if keep_dtype:
        dtype = cst.Arg(cst.Attribute(old.target, cst.Name("dtype")))
        value = cst.Call(cst.Attribute(_parenthesised(value), cst.Name("to")), [dtype])
    return file.replace(statement, _MODULE.code_for_node(cst.Assign([cst.AssignTarget(old.target)], value)))


def call_method(file: File, node: ast.expr, name: str) -> list[Splice]:
    """`a + b` becomes `(a + b).clone()`."""
    if isinstance(node, ast.Starred | ast.Constant) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        raise NotApplicable
    start, end = file.span(node)
    if isinstance(_parse(file.code(node)), _ATOMS):
        return [file.insert(end, f".{name}()")]
    parent, after = file.parent[node], file.text[end:].lstrip()
    only_argument = isinstance(parent, ast.Call) and parent.args == [node] and not parent.keywords
    if file.text[:start].rstrip().endswith("(") and after.startswith(")") and not only_argument:
        return [file.insert(len(file.text) - len(after) + 1, f".{name}()")]
    return [file.insert(start, "("), file.insert(end, f").{name}()")]


def without_keyword(file: File, node: ast.Call, keyword: str) -> Splice:
    call = cst.ensure_type(_parse(file.code(node)), cst.Call)
    arguments = list(call.args)
    index = next(i for i, argument in enumerate(arguments) if argument.keyword and argument.keyword.value == keyword)
    dropped = arguments.pop(index)
    if arguments and index == len(arguments):
        if "#" in _MODULE.code_for_node(arguments[-1].with_changes(value=cst.Name("_"))):
            # The comment lives in that comma, so the comma stays.
            return file.replace(node, _MODULE.code_for_node(call.with_changes(args=arguments)))
        ending = {"comma": dropped.comma, "whitespace_after_arg": dropped.whitespace_after_arg}
        arguments[-1] = arguments[-1].with_changes(**ending)
    return file.replace(node, _MODULE.code_for_node(call.with_changes(args=arguments)))


def with_keyword(file: File, node: ast.Call, keyword: str, value: str) -> Splice:
    for given in node.keywords:
        if given.arg == keyword:
            return file.replace(given.value, value)
    call = cst.ensure_type(_parse(file.code(node)), cst.Call)
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    added = cst.Arg(cst.parse_expression(value), cst.Name(keyword), tight)
    return file.replace(node, _MODULE.code_for_node(call.with_changes(args=[*call.args, added])))


def with_keywords(file: File, node: ast.Call, **values: str) -> list[Splice]:
    """For several at once. Those that the call lacks go in one edit."""
    given = {keyword.arg for keyword in node.keywords}
    splices = [with_keyword(file, node, name, value) for name, value in values.items() if name in given]
    if added := ", ".join(f"{name}={value}" for name, value in values.items() if name not in given):
        arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        end = max((file.span(each)[1] for each in arguments), default=None)
        splices.append(file.insert(file.span(node)[1] - 1, added) if end is None else file.insert(end, f", {added}"))
    return splices


def _parse(code: str) -> cst.BaseExpression:
    try:
        # An expression's lines may be held together by brackets that lie outside it.
        node = cst.parse_expression(f"({code})")
    except cst.ParserSyntaxError:
        raise NotApplicable from None
    return node if isinstance(node, cst.GeneratorExp | cst.Yield | cst.NamedExpr) else _bare(node)


def _bare(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def _parenthesised(node: cst.BaseExpression) -> cst.BaseExpression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def _binds_tighter(operand: cst.BaseExpression, operator: type) -> bool:
    def level(kind: type) -> int:
        return next(index for index, kinds in enumerate(_PRECEDENCE) if kind in kinds)

    if isinstance(operand, cst.BinaryOperation):
        return level(type(operand.operator)) > level(operator)
    if isinstance(operand, cst.UnaryOperation):
        return not isinstance(operand.operator, cst.Not)
    return isinstance(operand, _ATOMS)
