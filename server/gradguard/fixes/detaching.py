"""The ways to write a detach, for a tensor or for whatever holds tensors."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gradguard.fixes.candidate import Case, Keeps, attempt, torch_name, with_import
from gradguard.fixes.names import GROWS, calls, dotted, method, receiver
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File, Splice

CONSTANT = "It becomes a constant: this loss no longer trains what computed it."
_TUPLES = ["tuple(part.detach() for part in {0})", "type({0})(*(part.detach() for part in {0}))"]
_LISTS = ["[part.detach() for part in {0}]", "[tuple(part.detach() for part in parts) for parts in {0}]"]
_DICTIONARY = "{{key: part.detach() for key, part in {0}.items()}}"
_RECORD = "type({0})(**{{key: part.detach() for key, part in vars({0}).items()}})"


class Form(NamedTuple):
    template: str
    imports: list[Splice]
    keeps: Keeps

    def line(self, name: str) -> str:
        return f"{name} = {self.template.format(name)}"


def forms(case: Case, file: File, home: File, name: str) -> Iterator[Form]:
    """For code in `file`, of what `home` calls `name`.

    The proof tells which fits: on the wrong sort of value, each changes the values or leaves the finding. It
    cannot tell for an unknown network's result, which gets the form that fits everything.
    """
    named = (node for node in ast.walk(home.tree) if isinstance(node, ast.expr) and dotted(node) == name)
    seen = [read for node in named for read in case.reads(home, node) if read.graphs or read.was_unknown]
    if seen and not any(read.was_container or read.was_unknown for read in seen):
        yield Form("{0}.detach()", [], "values")
        return
    assigned = [node for node in ast.walk(home.tree) if isinstance(node, ast.Assign)]
    if not any(case.was_unknown(home, node.value) for node in assigned if name in map(dotted, _targets(node))):
        shapes = {type(node.value) for node in assigned if dotted(node.targets[0]) == name}
        grown = map(dotted, filter(None, map(receiver, calls(home.tree, *GROWS - {"add"}))))
        is_list = bool(shapes & {ast.List, ast.ListComp}) or name in grown
        plain = [] if is_list else _TUPLES if ast.Tuple in shapes else ["{0}.detach()", *_TUPLES]
        yield from (Form(template, [], "values") for template in [*plain, *_LISTS, _DICTIONARY, _RECORD])
    with attempt:
        yield _any_structure(file)


def detached(case: Case, file: File, node: ast.expr) -> tuple[list[Splice], Keeps]:
    """An expression, where it stands."""
    if not case.was_unknown(file, node):
        return call_method(file, node, "detach"), "values"
    form = _any_structure(file)
    return [*form.imports, file.replace(node, form.template.format(file.code(node)))], form.keeps


def new_leaf(file: File, node: ast.expr) -> list[Splice]:
    *opening, last = call_method(file, node, "detach")
    return [*opening, replace(last, text=last.text + ".requires_grad_()")]


def _any_structure(file: File) -> Form:
    torch, imports = torch_name(file)
    imports += with_import(file, "torch.utils._pytree", "tree_map_only")
    return Form(f"tree_map_only({torch}.Tensor, {torch}.Tensor.detach, {{0}})", imports, "updates")


def _targets(statement: ast.Assign) -> Iterator[ast.expr]:
    for target in statement.targets:
        yield from getattr(target, "elts", [target])


def kept_values(case: Case, file: File, statement: ast.stmt) -> list[ast.expr]:
    """What a statement assigns, or hands to a container or an in-place method, and that may have a graph."""
    value = getattr(statement, "value", None)
    unpacks = any(isinstance(target, ast.Tuple) for target in getattr(statement, "targets", []))
    if value is None or (unpacks and not isinstance(value, ast.Tuple)):
        return []
    given = list(_handed(value)) if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) else [value]
    parts = (part for node in given for part in _parts(node))
    return [part for part in parts if case.had_graph(file, part) or case.was_unknown(file, part)]


def _handed(call: ast.Call) -> Iterator[ast.expr]:
    """Also to the earlier calls of a chain: `mean.mul_(keep).add_(new)`."""
    if isinstance(inner := receiver(call), ast.Call) and method(inner).endswith("_"):
        yield from _handed(inner)
    yield from [*call.args, *(keyword.value for keyword in call.keywords)]


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """The expressions that go into a tuple, a list, a dict or a record."""
    inner: list[ast.expr] = getattr(node, "elts", None) or (node.values if isinstance(node, ast.Dict) else [])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id[:1].isupper():
        inner = [*node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, ast.ListComp | ast.DictComp):
        inner = [node.elt if isinstance(node, ast.ListComp) else node.value]
    if not inner:
        yield node
    for part in inner:
        yield from _parts(part)
