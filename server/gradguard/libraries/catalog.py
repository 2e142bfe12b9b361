"""All the models, as the interpreter asks for them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gradguard.autograd.tape import Tape
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Frame
from gradguard.interpreter.functions import Function
from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.outline import Vocabulary
from gradguard.interpreter.unknowns import Unknown, label_of
from gradguard.interpreter.values import Args, Const, Value, is_none
from gradguard.libraries import priors
from gradguard.libraries.invocation import Invocation
from gradguard.libraries.overlays import overlaid
from gradguard.libraries.python.containers import container_attribute
from gradguard.libraries.python.reflection import builtin
from gradguard.libraries.python.texts import text_attribute
from gradguard.libraries.pytorch import guesses, methods
from gradguard.libraries.pytorch.callers import CallRecord
from gradguard.libraries.pytorch.containers import call_through_wrappers
from gradguard.libraries.pytorch.namespace import NN, OPTIM, TORCH
from gradguard.libraries.pytorch.run import TorchRun
from gradguard.libraries.pytorch.tensors import Likely, promote, tensors_in
from gradguard.libraries.registry import HARMLESS, MODELLED, OVERLAID, STUBBED
from gradguard.libraries.shelves import Shelf
from gradguard.libraries.stub_modules import stub
from gradguard.limits import LIMITS
from gradguard.source.missing import not_installed

# A pasted fragment leaves out its imports.
_CONVENTIONAL = {"torch": TORCH, "nn": NN, "F": NN.members["functional"], "optim": OPTIM}
_MODE_WORDS = frozenset(["no_grad", "inference_mode", "set_grad_enabled", "enable_grad", "detach", "clone"])
_BACKWARDS = frozenset(["backward", "manual_backward"])


class Catalog:
    """One per run."""

    torch: TorchRun

    def __init__(self, invocation: Invocation) -> None:
        self.invocation, self.calls = invocation, CallRecord()

    def start(self, m: Machine, torch_version: tuple[int, int] | None) -> Tape:
        self.torch = TorchRun(Tape(m), torch_version)
        return self.torch.tape

    def models(self, name: str, installed: bool = False) -> bool:
        if name in ("torch", "builtins"):
            return True
        return installed and (name in MODELLED or name in STUBBED or name in OVERLAID or name in HARMLESS)

    def module(self, m: Machine, name: str) -> Value:
        if name in STUBBED:
            return stub(m, STUBBED[name])
        if name in OVERLAID:
            return overlaid(m, name, OVERLAID[name])
        if name in MODELLED or name in HARMLESS:
            return MODELLED.get(name) or Shelf(name)
        unknown = m.unknown(not_installed(name))
        unknown.label = name
        return unknown

    def builtin(self, m: Machine, name: str) -> Value | None:
        return builtin(m, name) or _CONVENTIONAL.get(name)

    def builtin_attribute(self, m: Machine, value: Value, name: str) -> Value:
        return container_attribute(m, value, name)

    def constant_attribute(self, m: Machine, value: Const, name: str) -> Value:
        return text_attribute(m, value, name)

    def attribute(self, m: Machine, value: Value, name: str) -> Value | None:
        if isinstance(value, Choice):
            if name in ("detach", "clone") and any(map(is_none, value.parts())):
                m.unknown("an attribute that a constant does not have")  # a rewrite that does this is not proved
            return methods.joint_attribute(m, value, name)
        if isinstance(value, Instance):  # a module whose base class is not known
            return value.attribute(m, "forward") if name == "__call__" and value.cls.lookup(m, "forward") else None
        return guesses.unknown_attribute(m, value, name) if isinstance(value, Unknown) else None

    def recognise(self, m: Machine, value: Unknown, use: Value | str, stored: Value | None = None) -> Value | None:
        return guesses.recognise(m, value, use, stored)

    def annotated(self, m: Machine, value: Value, annotation: ast.expr) -> Value:
        is_tensor = isinstance(annotation, (ast.Name, ast.Attribute)) and label_of(annotation).endswith("Tensor")
        return promote(m, value) if is_tensor and isinstance(value, Unknown) and not value.plain else value

    def instance_of(self, m: Machine, value: Value, cls: Class) -> Cond | None:
        return guesses.instance_of(m, value, cls)

    def operate(self, m: Machine, operator: str, left: Value, right: Value | None) -> Value | None:
        return methods.operate(m, operator, left, right)

    def update(self, m: Machine, operator: str, left: Value, right: Value) -> Value | None:
        return methods.update(m, operator, left, right)

    def joint_call(self, m: Machine, callee: Choice, args: Args) -> Value | None:
        return call_through_wrappers(m, callee, args)

    def unknown_call(self, m: Machine, callee: Unknown, args: Args) -> Value:
        return guesses.unknown_call(m, callee, args)

    def unfollowed_call(self, m: Machine, callee: Unknown, args: Args) -> Value:
        return guesses.unknown_call(m, callee, args, resets=False)

    def expose(self, m: Machine, gap: Gap, values: Iterable[Value]) -> None:
        self.torch.tape.expose(gap, [found for value in values for found in tensors_in(m, value)])

    def side_call_steps(self, m: Machine, function: Function, args: Args) -> int | None:
        if function.name in ("__init__", "__post_init__") or function.scope.module.outline.origin == "stub":
            return None
        if any(isinstance(value, Likely) or tensors_in(m, value, 1) for value in args.values()):
            return None
        return max(m.side_call_steps, LIMITS.factory_steps if priors.is_layer_factory(function.name) else 0)

    def note_call(self, m: Machine, frame: Frame) -> None:
        if not m.home.lazy:
            self.calls.note(m, frame)

    def mentions_milestone(self, code: Vocabulary) -> bool:
        return not _BACKWARDS.isdisjoint(code.calls)

    def changes_modes(self, code: Vocabulary) -> bool:
        return not _MODE_WORDS.isdisjoint(code.names)

    def progress(self) -> int:
        return self.torch.tape.clock + self.torch.modules_built

    def training_progress(self) -> int:
        return self.graph_progress() + self.torch.modules_built

    def graph_progress(self) -> int:
        return len(self.torch.tape.saves) + len(self.torch.tape.backwards)

    def effects(self) -> int:
        return self.training_progress() + self.torch.tape.changes

    def note_replaced(self, m: Machine, old: Value) -> None:
        self.torch.tape.changes += any(tensor.base.needs for _, tensor in tensors_in(m, old, 1))

    def holds_tensor(self, m: Machine, value: Value) -> bool:
        return bool(tensors_in(m, value, 2))

    def records_nothing(self) -> bool:
        return not self.torch.tape.grad_enabled

    def holds_graph(self, m: Machine, values: Iterable[Value]) -> bool:
        return bool(self.torch.tape.grad_enabled) and any(t.base.needs for v in values for _, t in tensors_in(m, v, 2))

    @contextmanager
    def default_modes(self) -> Iterator[None]:
        tape = self.torch.tape
        modes = tape.grad_enabled, tape.inference_mode
        tape.grad_enabled, tape.inference_mode = TRUE, FALSE
        try:
            yield
        finally:
            tape.grad_enabled, tape.inference_mode = modes
