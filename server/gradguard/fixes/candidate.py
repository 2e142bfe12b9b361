"""A rewrite that is still to be proved, and the story that it is for."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from gradguard.analysis.entries import Entry
from gradguard.analysis.transcripts import Read, Transcript, span_of
from gradguard.analysis.trials import Trial
from gradguard.fixes.draft import Draft
from gradguard.fixes.syntax import File, NotApplicable, Splice
from gradguard.rules.story import Spot, Story
from gradguard.rules.words import shorten
from gradguard.source.text import Place

T = TypeVar("T")
# What a rewrite claims to keep. The first four are safe.
# "exact": everything, by construction, though the analysis numbers the result otherwise
# "copy": everything, whoever calls it, since it only adds a copy for an operation to save
# "training": values and graphs, for every reader in view
# "update": values, and it only stops a trained leaf's update from being recorded
# "values": it only cuts gradients
# "leaves": each loss reaches what it did
# "losses": each different loss has a backward
# "updates": optimizers still get gradients
Keeps = Literal["exact", "copy", "training", "update", "values", "leaves", "losses", "updates"]
SAFE: tuple[Keeps, ...] = ("exact", "copy", "training", "update")
SAME_TRAINING = "Training is the same, at the cost of one more tensor."


@dataclass(frozen=True)
class Candidate:
    title: str
    effect: str
    splices: Sequence[Splice]
    keeps: Keeps = "training"
    moves: bool = False  # a statement changes its place, which it must not do between a notebook's cells
    once: bool = False  # a second rewrite of its kind would undo it
    stands_alone: bool = False  # if rewrites of other kinds are needed too, it was the wrong start
    # Which edges a detach may cut: those into an earlier step, or those that lead only to other optimizers' weights.
    cuts: Literal["past", "others"] | None = None
    last_if_it_cuts: bool = False  # to be ranked last if some weight then learns less
    remark: str = "changes training"  # in its title, if it is not safe


@dataclass(frozen=True)
class Case:
    """A story, in the texts that it was found in. Each look-up raises NotApplicable if it finds nothing."""

    story: Story
    draft: Draft
    witness: Trial  # of the run that told the story
    trial: Callable[[Path, tuple[Entry, ...]], Trial]  # of one of the draft's files, or of these entry points

    def statement(self, spot: Spot | Place | None) -> tuple[File, ast.stmt]:
        place = _place(spot)
        file = self.draft.file(place.path)
        return file, file.statement(place)

    def expression(self, spot: Spot | Place | None) -> tuple[File, ast.expr]:
        place = _place(spot)
        file = self.draft.file(place.path)
        return file, file.expression(place)

    def call(self, spot: Spot | Place | None) -> tuple[File, ast.Call]:
        file, node = self.expression(spot)
        return file, shaped(node, ast.Call)

    @property
    def transcripts(self) -> list[Transcript]:
        return [run.transcript for run in self.witness.runs.values()]

    def reads(self, file: File, node: ast.AST) -> list[Read]:
        """What an expression gave, in each run that reached it."""
        found = (run.reads.get(file.path, {}).get(span_of(node)) for run in self.transcripts)
        return [read for read in found if read is not None]

    def had_graph(self, file: File, node: ast.AST) -> bool:
        return any(read.graphs for read in self.reads(file, node))

    def was_unknown(self, file: File, node: ast.AST) -> bool:
        return any(read.was_unknown for read in self.reads(file, node))

    @property
    def origin(self) -> str | None:
        """What the written memory is: "result", "argument", "parameter", "buffer"."""
        return self.story.aliases[-1].relation if self.story.aliases else None


Family = Callable[[Case], Iterator[Candidate]]
attempt = contextlib.suppress(NotApplicable)


def need(value: T | None) -> T:
    if value is None:
        raise NotApplicable
    return value


def require(condition: object) -> None:
    if not condition:
        raise NotApplicable


def shaped(node: object, kind: type[T]) -> T:
    return need(node if isinstance(node, kind) else None)


def quoted(code: str) -> str:
    return f"`{shorten(code)}`"


def stack(spot: Spot) -> list[Place]:
    """The spot, then the calls that led to it."""
    return [spot.place, *spot.callers]


def torch_name(file: File) -> tuple[str, list[Splice]]:
    """What the file calls torch, with an import if it has none."""
    imports = [node for node in file.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    for alias in (alias for node in imports if isinstance(node, ast.Import) for alias in node.names):
        if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname):
            return alias.asname or "torch", []
    plain = [node for node in imports if getattr(node, "module", None) != "__future__"]
    first = next((node for node in plain if "torch" in file.code(node)), plain[0] if plain else None)
    if first:
        return "torch", [file.before(first, ["import torch"])]
    start = len(imports) + (ast.get_docstring(file.tree) is not None)
    return "torch", [file.before(file.tree.body[start], ["import torch"])]


def with_import(file: File, module: str, name: str) -> list[Splice]:
    imports = [node for node in file.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if any(alias.name == name and not alias.asname for node in imports for alias in node.names):
        return []
    last = next((node for node in reversed(imports) if "torch" in file.code(node)), imports[-1] if imports else None)
    return [file.after(need(last), [f"from {module} import {name}"])]


def _place(spot: Spot | Place | None) -> Place:
    return spot.place if isinstance(spot, Spot) else need(spot)
