"""Whether a trial ran every caller of a definition that the project holds."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from gradguard.analysis.transcripts import span_of
from gradguard.analysis.trials import Definition, Trial
from gradguard.fixes.candidate import attempt
from gradguard.fixes.draft import Draft
from gradguard.fixes.syntax import File, Function

_CALLED_BY_OBJECT = ("forward", "__call__", "__init__")


def definition_at(file: File, line: int) -> Definition | None:
    def holding(body: list[ast.stmt]) -> Function | ast.ClassDef | None:
        nodes = (node for node in body if isinstance(node, Function | ast.ClassDef))
        return next((node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)), None)

    top = holding(file.tree.body)
    if not isinstance(top, ast.ClassDef):
        return Definition(file.path, top.name) if top else None
    method = holding(top.body)
    name = method.name if method and method.name not in _CALLED_BY_OBJECT else "forward"
    return Definition(file.path, top.name, name)


def are_all_seen(draft: Draft, trial: Trial, definition: Definition) -> bool:
    """Something names it, and each place that does was run. The trial is of the definition's file."""
    if not trial.ran_every_launch or not all(run.is_whole for run in trial.runs.values()):
        return False
    files = []
    for path in (definition.path, *trial.importers):
        with attempt:
            files.append(draft.read(path))
    names = [definition.name]
    uses: list[tuple[Path, ast.expr]] = []
    for name in names:
        for file, node in _mentions(files, name):
            heir = file.parent[node]
            if isinstance(heir, ast.ClassDef):
                names += [heir.name] if heir.name not in names else []
            else:
                uses.append((file.path, node))
    if uses and definition.method not in ("", "forward"):
        uses += [(file.path, node) for file, node in _mentions(files, definition.method)]
    ran = [run.transcript.reads for run in trial.runs.values()]
    return bool(uses) and all(any(span_of(node) in reads.get(path, ()) for reads in ran) for path, node in uses)


def _mentions(files: list[File], name: str) -> Iterator[tuple[File, ast.expr]]:
    for file in (file for file in files if name in file.text):
        aliases = {node.asname for node in ast.walk(file.tree) if isinstance(node, ast.alias) and node.name == name}
        annotations = (
            getattr(node, field, None) for node in ast.walk(file.tree) for field in ("annotation", "returns")
        )
        ignored = {node for annotation in annotations if annotation for node in ast.walk(annotation)}
        for node in ast.walk(file.tree):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load) and node not in ignored:
                is_named = node.id in {name, *aliases} if isinstance(node, ast.Name) else node.attr == name
                if is_named and getattr(getattr(file.parent[node], "func", None), "id", "") != "super":
                    yield file, node
