"""A machine that notes what every expression gives, so that a rewrite cannot change a value unseen.

It does not depend on what a library's model does with a value: whoever reads a tensor, to print it,
format it or save it, evaluates an expression first.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gradguard.analysis.holders import Holder, holders
from gradguard.autograd.digest import Digest
from gradguard.autograd.tensors import Operand, Tensor
from gradguard.interpreter.choices import Choice, options_of
from gradguard.interpreter.conditions import TRUE, Cond
from gradguard.interpreter.evaluation import Interpreter
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.modules import Module
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Const, Value
from gradguard.libraries.pytorch.modules import is_module
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.shapes import Pieces
from gradguard.libraries.pytorch.tensors import TensorValue
from gradguard.stories.peeking import MEASURES, free_names, peek

# These ask which tensor it is.
_IDENTIFIES = frozenset({"grad", "retain_grad", "register_hook", "is_leaf", "requires_grad_", "data_ptr"})
_RESHAPES = frozenset({"unsqueeze_", "squeeze_", "transpose_", "t_", "swapaxes_", "swapdims_", "resize_", "resize_as_"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEPTH = 4  # of containers within containers


@dataclass(slots=True)
class Reading:
    """Everything that one expression gave in a run."""

    module: Module
    values: int = 0
    flows: int = 0
    dtypes: set[str | None] = field(default_factory=set)
    was_unknown: bool = False
    graphs: int = 0  # how many times it gave a tensor with a history
    was_optimizer: bool = False
    was_container: bool = False  # of tensors


class Tracing(Interpreter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.readings: dict[ast.AST, Reading] = {}  # a function's is of the objects that it was handed, as it left them
        self.effects: dict[ast.AST, Reading] = {}  # by function: the tensors that it was handed, as it left them
        self.skipped: dict[ast.AST, dict[Tensor, None]] = defaultdict(dict)  # what names in code that did not run held
        self.holders: dict[tuple[Path, int], dict[Holder, None]] = defaultdict(dict)  # at each training loop's end
        self.readers: dict[Tensor, set[ast.AST]] = defaultdict(
            set
        )  # the expressions that gave each tensor with a graph
        self._asked: dict[ast.AST, str] = {}  # the attribute that is taken of an expression
        self._unread: dict[ast.stmt, list[ast.expr]] = {}
        self._claimed: set[ast.expr] = set()
        self._identities: dict[Tensor, int] = {}

    @cached_property
    def digest(self) -> Digest:
        digest = tape_of(self).digest
        assert digest is not None
        return digest

    def evaluate(self, node: ast.expr) -> Value:
        if type(node) is ast.Attribute:
            self._asked[node.value] = node.attr
        value = super().evaluate(node)
        reading = self._reading(self.readings, node)
        if self.path and not isinstance(value, Const):
            attribute = self._asked.get(node)
            reading.was_optimizer |= _is_optimizer(value)
            if attribute is None or not isinstance(value, Instance):
                self._note(node, reading, value, attribute)
        return value

    def block(self, statements: list[ast.stmt]) -> None:
        function = self.frame.function
        if function is None or statements is not function.node.body:
            self._run(statements)
            return
        entry, given = self.path, list(self.frame.names.values())
        handed = [found for value in given for found in self._held(value, objects=False)]
        self._run(statements)
        left = self.switch(entry)
        self._mix(self._reading(self.effects, function.node), _tensors(self._held_by(handed)))
        objects = [value for value in given if isinstance(value, (Instance, Sequence, Mapping))]
        kept = self._held_by((TRUE, part) for value in objects for part in value.parts())
        self._mix(self._reading(self.readings, function.node), _tensors(kept))
        self.switch(left)

    def _run(self, statements: list[ast.stmt]) -> None:
        backwards = len(self.digest.passes)
        for statement in statements:
            super().block([statement])
            if not isinstance(statement, _DEFINITIONS):
                self._note_skipped(statement)
        loop = self.loop_pass.loop if self.loop_pass else None
        if loop and statements is getattr(loop, "body", None) and len(self.digest.passes) > backwards:
            line = self.frame.module.outline.source.path, getattr(loop, "lineno", 0)
            self.holders[line].update(dict.fromkeys(holders(self.frame)))
        # Code that was not followed may call a function at any time after it is defined.
        for statement in statements:
            if isinstance(statement, _DEFINITIONS):
                self._note_skipped(statement)

    def _note_skipped(self, statement: ast.stmt) -> None:
        """Another flag, or other data, may run what this run did not."""
        if statement not in self._unread:
            self._unread[statement] = [node for node in free_names(statement) if node not in self._claimed]
            self._claimed.update(self._unread[statement])
        unread = self._unread[statement] = [node for node in self._unread[statement] if node not in self.readings]
        for node in unread:
            if (value := peek(self.frame, node)) is not None:
                self.skipped[node].update((tensor, None) for _, tensor in _tensors(self._held(value, objects=False)))

    def _reading(self, readings: dict[ast.AST, Reading], node: ast.AST) -> Reading:
        return readings.get(node) or readings.setdefault(node, Reading(self.frame.module))

    def _note(self, node: ast.expr, reading: Reading, value: Value, attribute: str | None) -> None:
        held = [found for found in self._held(value) if self.logic.meets(found[0], self.path)]
        reading.was_unknown |= any(isinstance(part, Unknown) for _, part in held)
        operand = _tensors(held)
        if operand and not isinstance(value, TensorValue):
            reading.was_container |= not all(isinstance(each, TensorValue | Const) for _, each in options_of(value))
        if isinstance(value, (TensorValue, Choice, Unknown)):
            reading.dtypes.update(name for _, tensor in operand for name in dtypes_of(tensor))
            for _, tensor in operand:
                if tensor.base.needs:
                    self.readers[tensor].add(node)
        if attribute in MEASURES:
            operand = [found for found in operand if _was_reshaped(found[1])]
        reading.graphs += any(tensor.base.needs and not tensor.base.leaf for _, tensor in operand)
        self._mix(reading, operand)
        if attribute in ("retain_grad", "register_hook"):
            self.digest.watch(operand)
        if attribute in _IDENTIFIES:
            numbers = (self._identities.setdefault(tensor, len(self._identities)) for _, tensor in operand)
            leaves = frozenset(bool(tensor.leaf) for _, tensor in operand)
            reading.values = hash((reading.values, frozenset(numbers), leaves))

    def _mix(self, reading: Reading, operand: Operand) -> None:
        if operand:
            reading.values = hash((reading.values, self.digest.of(operand)))
            reading.flows = hash((reading.flows, self.digest.flows.of(operand)))

    def _held_by(self, values: Iterable[tuple[Cond, Value]]) -> Iterator[tuple[Cond, Value]]:
        for cond, value in values:
            yield from self._held(value, cond)

    def _held(
        self, value: Value, cond: Cond = TRUE, depth: int = _DEPTH, objects: bool = True
    ) -> Iterator[tuple[Cond, Value]]:
        """The tensors and unknowns in a value. Unlike `tensors_in`, it leaves them as they are."""
        parts: Iterable[Value] = ()
        if isinstance(value, TensorValue):
            yield cond, value
        elif isinstance(value, Choice):
            for inner, option in value.options:
                if inner := self.logic.both(cond, inner):
                    yield from self._held(option, inner, depth, objects)
        elif isinstance(value, Unknown):
            if value.became is not None:
                yield from self._held(value.became, cond, depth, objects)
            elif not value.plain:
                yield cond, value
                parts = [*value.sources, *value.notes.values()]
        elif isinstance(value, Pieces):
            parts = list(value.made.values())
        elif isinstance(value, (Sequence, Mapping)) or (
            objects and isinstance(value, Instance) and not is_module(value)
        ):
            parts = value.parts()
        for part in parts if depth else ():
            if not isinstance(part, Const):
                yield from self._held(part, cond, depth - 1, objects)


def dtypes_of(tensor: Tensor) -> Iterator[str | None]:
    """None for the one dtype that a definition's inputs and weights are taken to share."""
    origin = tensor.origin()
    is_given = bool(tensor.base.needs) or origin.relation != "result"
    for _, name in tensor.dtype:
        yield name or (tensor.family if tensor.family in ("int", "bool") else None if is_given else "unknown")


def _is_optimizer(value: Value) -> bool:
    """A scheduler has no `zero_grad`, and a module's `step` is its own affair."""
    if isinstance(value, Choice):
        return any(_is_optimizer(option) for _, option in value.options)
    if not isinstance(value, Instance) or is_module(value):
        return False
    return all(any(name in cls.members for cls in value.cls.mro) for name in ("step", "zero_grad"))


def _tensors(held: Iterable[tuple[Cond, Value]]) -> Operand:
    return [(cond, value) for cond, value in held if isinstance(value, TensorValue)]


def _was_reshaped(tensor: Tensor) -> bool:
    return any(write.action.operation in _RESHAPES for write in tensor.memory.writes)
