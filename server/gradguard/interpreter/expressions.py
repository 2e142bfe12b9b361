"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from gradguard.interpreter.choices import Choice, Options, boolean, choose, either_value
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Fork, Frame
from gradguard.interpreter.functions import Function
from gradguard.interpreter.loops import iterate
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.operators import binary, compare, formatted, identical, unary
from gradguard.interpreter.scopes import assign, read_name
from gradguard.interpreter.sequences import Sequence, entries_of, sequence
from gradguard.interpreter.unknowns import Remainder, Unknown, text
from gradguard.interpreter.values import LONG, MISSING, NONE, Args, Const, Flag, Option, Slice, Value, constant, integer
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def test(m: Machine, node: ast.expr, then: Iterable[ast.AST] = (), otherwise: Iterable[ast.AST] = ()) -> Cond:
    """`then` and `otherwise` are the code that hangs on it."""
    read = len(m.options_read)
    value = m.evaluate(node)
    m.node = node
    cond = value.truth(m)
    if cond > TRUE:
        cond = m.decided(cond)
    if cond > TRUE:
        m.tests.append((m.here(), cond))
    elif len(m.options_read) > read:
        taken, skipped = (then, otherwise) if cond else (otherwise, then)
        m.forks.append(Fork(m.here(), frozenset(m.options_read[read:]), tuple(skipped), taken=tuple(taken)))
    return cond


def note_pick(m: Machine, key: Value, *others: ast.AST, table: Value = NONE, names: Iterable[str] = ()) -> None:
    """An option picks one of several things."""
    if type(key) is Option:
        keys = table.slots if isinstance(table, Mapping) else names
        m.forks.append(Fork(m.here(), frozenset([key.name]), others, tuple(it for it in keys if isinstance(it, str))))


def on_path(m: Machine, cond: Cond, node: ast.expr) -> Value:
    """Evaluate on the paths where `cond` holds."""
    if cond == TRUE:
        return m.evaluate(node)
    with m.under(cond):
        return m.evaluate(node)


def _carrying_option(m: Machine, result: Value, read: int) -> Value:
    """A constant that was computed from an option is as changeable as the option."""
    return Option(result.value, m.options_read[-1]) if len(m.options_read) > read and type(result) is Const else result


def _constant(m: Machine, node: ast.Constant) -> Value:
    if node.value is True:
        m.node = node
        return Flag(m.here())
    return NONE if node.value is None else Const(node.value)


def _attribute(m: Machine, node: ast.Attribute) -> Value:
    owner = m.evaluate(node.value)
    m.node = node
    return owner.attribute(m, node.attr).now(m)


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    owner, index = m.evaluate(node.value), m.evaluate(node.slice)
    m.node = node
    note_pick(m, index, table=owner)
    return owner.item(m, index)


def _slice(m: Machine, node: ast.Slice) -> Value:
    return Slice(*(m.evaluate(bound) if bound else NONE for bound in (node.lower, node.upper, node.step)))


def _call(m: Machine, node: ast.Call) -> Value:
    callee = m.evaluate(node.func)
    args = Args([])
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            _spread_positional(m, args, m.evaluate(argument.value))
        else:
            args.positional.append(m.evaluate(argument))
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        if keyword.arg is not None:
            args.keywords[keyword.arg] = value
        else:
            _spread_keywords(m, args, value)
    m.node = node
    return callee.call(m, args) if m.path else NONE


def _spread_positional(m: Machine, args: Args, value: Value) -> None:
    series = None if isinstance(value, Unknown) else value.series(m)
    if series is None or (series.length == LONG and series.marks is None and not series.push):
        args.spread = value
        return
    for item, cond, _ in entries_of(m, series):
        args.positional.append(either_value(m, cond, item, MISSING))
    if series.assumed or (isinstance(value, Sequence) and not value.exact):
        args.spread = m.plain()


def _spread_keywords(m: Machine, args: Args, value: Value) -> None:
    if not isinstance(value, Mapping):
        source, value = value, Mapping(m)
        value.merge(m, source)
    args.spread = value.rest or args.spread
    for key, item, cond in value.entries(m):
        if isinstance(key, Const) and isinstance(key.value, str):
            args.keywords[key.value] = either_value(m, cond, item, MISSING)


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right = m.evaluate(node.left), m.evaluate(node.right)
    m.node = node
    return binary(m, OPERATORS[type(node.op)], left, right)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        read = len(m.options_read)
        return _carrying_option(m, boolean(m, m.logic.negate(m.evaluate(node.operand).truth(m))), read)
    operand = m.evaluate(node.operand)
    m.node = node
    return unary(m, OPERATORS[type(node.op)], operand)


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    logic, going_on = m.logic, TRUE
    options: Options = []
    for operand in node.values[:-1]:
        value = on_path(m, going_on, operand)
        m.node = operand
        stops = value.truth(m) if isinstance(node.op, ast.Or) else logic.negate(value.truth(m))
        if logic.meets(logic.both(going_on, stops), m.path):
            options.append((logic.both(going_on, stops), value))
        going_on = logic.without(going_on, stops)
        if not logic.meets(going_on, m.path):
            return choose(m, options).now(m)
    return choose(m, [*options, (going_on, on_path(m, going_on, node.values[-1]))]).now(m)


def _compare(m: Machine, node: ast.Compare) -> Value:
    read = len(m.options_read)
    left, result = m.evaluate(node.left), TRUE
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        right = m.evaluate(operand)
        m.node = node
        if isinstance(operator, (ast.Is, ast.IsNot)):
            holds = identical(m, left, right)
        elif isinstance(operator, (ast.In, ast.NotIn)):
            holds = _member(m, left, right)
        elif (limit := _reaches_limit(m, node, left, right)) is not None:
            holds = limit if isinstance(operator, (ast.Eq, ast.GtE)) else m.logic.negate(limit)
        else:
            value = compare(m, OPERATORS[type(operator)], left, right)
            if len(node.ops) == 1:
                return _carrying_option(m, value, read)
            holds = value.truth(m)
        negated = isinstance(operator, (ast.IsNot, ast.NotIn))
        result, left = m.logic.both(result, m.logic.negate(holds) if negated else holds), right
    return _carrying_option(m, boolean(m, result), read)


def _reaches_limit(m: Machine, node: ast.Compare, index: Value, limit: Value) -> Cond | None:
    """`i + 1 == count`, with a count that is not known, picks out the last pass if it picks any."""
    current = m.loop_pass
    if current is None or not isinstance(current.loop, ast.For) or integer(index) is None:
        return None
    is_count = isinstance(limit, Unknown) and limit.plain and not isinstance(limit, Remainder)
    if not is_count or len(node.ops) > 1 or not isinstance(node.ops[0], (ast.Eq, ast.NotEq, ast.Lt, ast.GtE)):
        return None
    counters = {name.id for name in ast.walk(current.loop.target) if isinstance(name, ast.Name)}
    if not any(isinstance(name, ast.Name) and name.id in counters for name in ast.walk(node.left)):
        return None
    assert isinstance(limit, Unknown)
    return limit.fact(m, ("is the end of", current.loop)) if current.is_last else FALSE


def _member(m: Machine, item: Value, container: Value) -> Cond:
    if isinstance(item, Choice):
        return item.holds(m, lambda option: container.contains(m, option))
    if isinstance(item, Unknown) and isinstance(container, Const):
        return item.fact(m, ("in", container.key()))
    return container.contains(m, item)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    cond = test(m, node.test, [node.body], [node.orelse])
    if cond <= TRUE:
        return m.evaluate(node.body if cond else node.orelse)
    return either_value(m, cond, on_path(m, cond, node.body), on_path(m, m.logic.negate(cond), node.orelse))


def _display(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    made = Sequence(m, [], "tuple" if isinstance(node, ast.Tuple) else "list" if isinstance(node, ast.List) else "set")
    expected, m.expected_length = m.expected_length, None
    for element in node.elts[: LIMITS.items + 1]:
        if isinstance(element, ast.Starred):
            made.extend(m, m.evaluate(element.value))
        else:
            made.put(m, m.evaluate(element))
    m.expected_length = expected
    return made


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    made = Mapping(m)
    for key, value in zip(node.keys[: LIMITS.items], node.values, strict=False):
        if key is None:
            made.merge(m, m.evaluate(value))
        else:
            made.set_item(m, m.evaluate(key), m.evaluate(value))
    return made


def _comprehension(m: Machine, node: Comprehension) -> Value:
    outer, entry = m.frame, m.path
    made = (
        Mapping(m)
        if isinstance(node, ast.DictComp)
        else Sequence(m, [], "set" if isinstance(node, ast.SetComp) else "list")
    )
    frame = Frame(outer.module, outer, entry, m.steps)
    frame.function, frame.called_from, frame.depth = outer.function, outer.called_from, outer.depth

    def run(level: int) -> None:
        if level == len(node.generators):
            if isinstance(node, ast.DictComp):
                made.set_item(m, m.evaluate(node.key), m.evaluate(node.value))
            elif isinstance(made, Sequence):
                made.append(m, m.evaluate(node.elt))
            return
        clause = node.generators[level]

        def visit(item: Value) -> None:
            before = frame.live = m.path
            m.node = node
            assign(m, clause.target, item)
            for condition in clause.ifs:
                if m.path:
                    m.narrow(test(m, condition))
            if m.path:
                run(level + 1)
            m.switch(before)

        iterable = m.evaluate(clause.iter)
        m.node = node
        if isinstance(made, Sequence) and isinstance(iterable, Sequence):
            made.exact &= iterable.exact
        iterate(m, iterable.series(m), visit)

    with m.at(node, frame):
        run(0)
    m.switch(entry)
    return made


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    values = [m.evaluate(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
    specs = [getattr(part, "format_spec", None) for part in node.values]
    return _joined(m, values, [m.evaluate(spec) if spec else Const("") for spec in specs])


def _joined(m: Machine, values: list[Value], specs: list[Value]) -> Value:
    unknowns = [value for value in values if not isinstance(value, Const)]
    if len(unknowns) == 1 and isinstance(choice := unknowns[0], Choice):
        return choice.each(m, lambda option: _joined(m, [option if v is choice else v for v in values], specs), False)
    if unknowns:
        key = tuple(value.key() for value in values)
        return text(unknowns[0].derived(m, key) if isinstance(unknowns[0], Unknown) else m.plain())
    texts = [formatted(constant(value), constant(spec)) for value, spec in zip(values, specs, strict=True)]
    if None in texts or len(joined := "".join(filter(None, texts))) > LIMITS.text:
        return text(m.plain())
    option = next((value for value in values if isinstance(value, Option)), None)
    return Option(joined, option.name) if option else Const(joined)


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = m.evaluate(node.value)
    m.node = node
    assign(m, node.target, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value, consume = m.evaluate(node.value) if node.value else NONE, m.frame.on_yield
    m.node = node
    if consume and m.path:
        if isinstance(node, ast.Yield):
            consume(value)
        else:
            iterate(m, value.series(m), consume)
    return m.plain()


def _lambda(m: Machine, node: ast.Lambda) -> Value:
    function = Function(node, m.frame)
    for default in node.args.defaults:  # `lambda x, i=i:` must see this pass's value
        function.defaults[default] = m.evaluate(default)
    return function


EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    ast.Name: lambda m, node: read_name(m, node.id),
    ast.Constant: _constant,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.List: _display,
    ast.Tuple: _display,
    ast.Set: _display,
    ast.Dict: _dictionary,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: _lambda,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda m, node: m.evaluate(node.value),
    ast.Starred: lambda m, node: sequence(m, entries_of(m, m.evaluate(node.value).series(m))),
}
