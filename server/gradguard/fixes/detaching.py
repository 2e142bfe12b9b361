"""The ways to write a detach, for a tensor or for whatever holds tensors."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradguard.analysis.transcripts import Read, span_of
from gradguard.fixes.candidate import Case, Keeps, attempt, torch_name, with_import
from gradguard.fixes.names import GROWS, calls, dotted, receiver
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File, Splice

_TUPLES = ["tuple(part.detach() for part in {0})", "type({0})(*(part.detach() for part in {0}))"]
_LISTS = ["[part.detach() for part in {0}]", "[tuple(part.detach() for part in parts) for parts in {0}]"]
_DICTIONARY = "{{key: part.detach() for key, part in {0}.items()}}"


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
    assigned = [node for node in ast.walk(home.tree) if isinstance(node, ast.Assign)]
    if not any(_was_unknown(case, home, node.value) for node in assigned if name in map(dotted, _targets(node))):
        shapes = {type(node.value) for node in assigned if dotted(node.targets[0]) == name}
        grown = map(dotted, filter(None, map(receiver, calls(home.tree, *GROWS - {"add"}))))
        is_list = bool(shapes & {ast.List, ast.ListComp}) or name in grown
        plain = [] if is_list else _TUPLES if ast.Tuple in shapes else ["{0}.detach()", *_TUPLES]
        yield from (Form(template, [], "values") for template in [*plain, *_LISTS, _DICTIONARY])
    with attempt:
        yield _any_structure(file)


def detached(case: Case, file: File, node: ast.expr) -> tuple[list[Splice], Keeps]:
    """An expression, where it stands."""
    if not _was_unknown(case, file, node):
        return call_method(file, node, "detach"), "values"
    form = _any_structure(file)
    return [*form.imports, file.replace(node, form.template.format(file.code(node)))], form.keeps


def _any_structure(file: File) -> Form:
    torch, imports = torch_name(file)
    imports += with_import(file, "torch.utils._pytree", "tree_map_only")
    return Form(f"tree_map_only({torch}.Tensor, {torch}.Tensor.detach, {{0}})", imports, "updates")


def _targets(statement: ast.Assign) -> Iterator[ast.expr]:
    for target in statement.targets:
        yield from getattr(target, "elts", [target])


def _was_unknown(case: Case, file: File, node: ast.expr) -> bool:
    runs = case.transcripts
    return any(run.reads.get(file.path, {}).get(span_of(node), Read()).was_unknown for run in runs)
