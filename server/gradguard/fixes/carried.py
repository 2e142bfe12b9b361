"""Detaches what carries an old graph into a later iteration."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted
from gradguard.fixes.loops import kept_in, state_names, training
from gradguard.fixes.names import (
    GROWS,
    calls,
    can_rebind,
    dotted,
    receiver,
)
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File

_TUPLES = ["tuple(part.detach() for part in {0})", "type({0})(*(part.detach() for part in {0}))"]
_LISTS = ["[part.detach() for part in {0}]", "[tuple(part.detach() for part in parts) for parts in {0}]"]
_TRUNCATED = "Its value still carries over, but gradients no longer flow back into earlier iterations."
_CONSTANT = "It becomes a constant: this loss no longer trains what computed it."


def is_recurrent(case: Case) -> bool:
    """Whether the loop itself renews what is carried, as opposed to reusing something made before it."""
    with attempt:
        return training(case).runs(need(case.story.carry).spot)
    return False


def detach_between_passes(case: Case) -> Iterator[Candidate]:
    """After the backward, so that gradients still flow through every use within one iteration."""
    loop = training(case)
    for name in state_names(case, loop):
        if name.isidentifier() and not can_rebind(loop.file, name, loop.backward):
            continue
        title = f"Detach {quoted(name)} after each backward, so that gradients stop there"
        for line in _detaching(loop.file, name):
            splice = loop.at_end([line])
            yield Candidate(title, _TRUNCATED, [splice], "values", last_if_it_cuts=True)


def detach_where_kept(case: Case) -> Iterator[Candidate]:
    """A tensor on its way into the store, if there is one; else the store as a whole."""
    carry = need(case.story.carry)
    keepers = []
    for spot in (carry.spot, *carry.others):
        with attempt:
            keepers.append(case.statement(spot))
    keepers = list(dict.fromkeys(keepers))
    for file, statement in keepers:
        for part in _kept_values(statement):
            with attempt:
                title = f"Detach {quoted(file.code(part))} where it is kept, so that gradients stop there"
                yield Candidate(title, _CONSTANT, call_method(file, part, "detach"), "values", last_if_it_cuts=True)
    for file, statement in keepers[:1]:
        for name in kept_in(statement, carry.name) if isinstance(statement, ast.Assign) else ():
            title = f"Detach {quoted(name)} where it is kept, so that gradients stop there"
            for line in _detaching(file, name):
                yield Candidate(title, _CONSTANT, [file.after(statement, [line])], "values", last_if_it_cuts=True)


def detach_where_used(case: Case) -> Iterator[Candidate]:
    file, node = case.expression(need(case.story.carry).operand)
    title = f"Detach {quoted(file.code(node))} in the later loss, so that gradients stop there"
    yield Candidate(title, _CONSTANT, call_method(file, node, "detach"), "values")


def _detaching(file: File, name: str) -> Iterator[str]:
    """The proof tells which form fits: on the wrong sort of value, each changes the values or leaves the finding.

    It cannot tell for an unknown network's result, so the forms that the text rules out are left out.
    """
    stores = (node for node in ast.walk(file.tree) if isinstance(node, ast.Assign) and dotted(node.targets[0]) == name)
    shapes = {type(node.value) for node in stores}
    is_list = bool(shapes & {ast.List, ast.ListComp}) or name in map(
        dotted, filter(None, map(receiver, calls(file.tree, *GROWS - {"add"})))
    )
    forms = [] if is_list else _TUPLES if ast.Tuple in shapes else ["{0}.detach()", *_TUPLES]
    for form in [*forms, *_LISTS, "{{key: part.detach() for key, part in {0}.items()}}"]:
        yield f"{name} = {form.format(name)}"


def _kept_values(statement: ast.stmt) -> Iterator[ast.expr]:
    value = getattr(statement, "value", None)
    unpacks = any(isinstance(target, ast.Tuple) for target in getattr(statement, "targets", []))
    if value and not (unpacks and not isinstance(value, ast.Tuple)):
        for node in value.args if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) else [value]:
            yield from _parts(node)


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """The expressions that go into a tuple, a list, a dict or a record."""
    inner: list[ast.expr] = getattr(node, "elts", None) or (node.values if isinstance(node, ast.Dict) else [])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id[:1].isupper():
        inner = [*node.args, *(keyword.value for keyword in node.keywords)]
    if not inner and not isinstance(node, ast.ListComp | ast.DictComp):
        yield node
    for part in inner:
        yield from _parts(part)
