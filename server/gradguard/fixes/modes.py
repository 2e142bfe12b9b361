"""Changes the grad mode that some code runs in."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, stack, torch_name
from gradguard.fixes.names import calls, dotted, method, receiver, unindexed
from gradguard.fixes.rewrite import with_keyword
from gradguard.fixes.syntax import File, Splice
from gradguard.rules.story import Spot


def no_grad_write(case: Case) -> Iterator[Candidate]:
    """Around the write and its neighbours of the same kind, and around a loop that holds nothing else."""
    file, statement = case.statement(need(case.story.write).spot)
    require(_written_by(statement))
    block = file.block(statement)
    first = last = block.index(statement)
    while first and _written_by(block[first - 1]) == _written_by(statement):
        first -= 1
    while last + 1 < len(block) and _written_by(block[last + 1]) == _written_by(statement):
        last += 1
    statements = block[first : last + 1]
    while isinstance(parent := file.parent[statements[0]], ast.For | ast.If) and parent.body == statements:
        if parent.orelse or (isinstance(parent, ast.If) and not isinstance(file.parent[parent], ast.For)):
            break
        statements = [parent]
    effect = "The leaf changes as intended, and stays trainable."
    yield Candidate("Write under `torch.no_grad()`", effect, _no_grad(file, statements), "update")


def no_grad_anyway(case: Case) -> Iterator[Candidate]:
    """Where the write might as well be a step of the computation. Never if it adds a term to a loss."""
    place = need(case.story.write).spot.place
    uses = (run.leaf_writes.get((place.path, place.line)) for run in case.transcripts)
    require(all(use.is_trained or not use.takes_in_graph for use in uses if use))
    for candidate in no_grad_write(case):
        title = f"{candidate.title}, so that gradients are taken at the new value"
        yield replace(candidate, title=title, effect="No gradient flows through the write.", keeps="updates")


def no_grad_forward(case: Case) -> Iterator[Candidate]:
    """For a network that is copied into, not trained: a target, a teacher, an old policy."""
    story = case.story
    require(need(story.write).form != "step" and story.network)
    for place in stack(need(story.save).spot):
        with attempt:
            file, statement = case.statement(place)
            called = (dotted(node.func) or "" for node in ast.walk(statement) if isinstance(node, ast.Call))
            network = need(story.network)
            require(isinstance(statement, ast.Assign) and any(f"{name}.".startswith(f"{network}.") for name in called))
            title = f"Run {quoted(network)} under `torch.no_grad()`, so that its result is a constant"
            yield Candidate(title, "No gradient flows through that call.", _no_grad(file, [statement]), "values")


def no_grad_for_inference(case: Case) -> Iterator[Candidate]:
    for file, mode, name in _modes(case, need(case.story.cause)):
        if name == "inference_mode" and not getattr(mode, "args", None) and not getattr(mode, "keywords", None):
            torch, imports = torch_name(file)
            effect = "Training is the same, and evaluation is slightly slower."
            splices = [*imports, file.replace(mode, f"{torch}.no_grad()")]
            yield Candidate("Use `torch.no_grad()` instead of `inference_mode()`", effect, splices)


def plain_checkpoint(case: Case) -> Iterator[Candidate]:
    """A reentrant checkpoint runs a backward of its own, which frees whatever its function took from outside."""
    carry = need(case.story.carry)
    require(not carry.across_passes and need(case.story.freed_by).spot == need(case.story.backward).spot)
    for path in dict.fromkeys(place.path for place in stack(carry.spot)):
        file = case.draft.file(path)
        for call in calls(file.tree, "checkpoint"):
            splice = with_keyword(file, call, "use_reentrant", "False")
            title = "Set `use_reentrant=False`, so that one backward goes through the whole graph"
            yield Candidate(title, "Gradients reach what the function takes from outside.", [splice], "updates")


def has_grad_off(case: Case) -> bool:
    """Whether the text shows gradients being turned off around the write."""
    modes = _modes(case, case.story.write.spot) if case.story.write else ()
    return any(name in ("no_grad", "inference_mode", "set_grad_enabled") for _, _, name in modes)


def _modes(case: Case, spot: Spot) -> Iterator[tuple[File, ast.expr, str]]:
    """The `with` items and decorators around a spot and its callers, each with its last name."""
    for place in stack(spot):
        with attempt:
            file, statement = case.statement(place)
            for node in [statement, *file.ancestors(statement)]:
                items = [item.context_expr for item in getattr(node, "items", [])]
                for mode in [*items, *getattr(node, "decorator_list", [])]:
                    yield file, mode, method(mode) or (dotted(mode) or "").rpartition(".")[2]


def _no_grad(file: File, statements: list[ast.stmt]) -> list[Splice]:
    torch, imports = torch_name(file)
    return [*imports, *file.wrap(statements, f"with {torch}.no_grad():")]


def _written_by(statement: ast.stmt) -> str | None:
    """The tensor that a statement writes into, if that is all it does."""
    target: ast.expr | None = None
    if isinstance(statement, ast.AugAssign):
        target = statement.target
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        target = statement.targets[0]
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        target = statement.value
        while method(target).endswith("_") and (inner := receiver(target)):
            target = inner
    return ast.dump(unindexed(target)).replace("Store", "Load") if target else None
