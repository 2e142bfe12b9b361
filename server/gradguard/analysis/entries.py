"""Entry points, and how each kind is started."""

from __future__ import annotations

import ast
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gradguard.analysis.arguments import KEPT, build, function_behind, inputs_for
from gradguard.analysis.inferred import Typed, values_for
from gradguard.autograd.backward import run_backward
from gradguard.autograd.tape import Tape
from gradguard.autograd.tensors import Operand
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.functions import Function
from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance, Wrapped
from gradguard.interpreter.outline import nested_statements, root_name
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Value, is_none
from gradguard.libraries import priors
from gradguard.libraries.pytorch.engine import FUNCTION
from gradguard.libraries.pytorch.modules import MODULE, is_module
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import argument_tensor, assume_grad, tensors_in
from gradguard.libraries.stub_modules import stub
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.survey import Survey
from gradguard.project.writes import BACKWARDS, is_no_tensor
from gradguard.stories.trace import EntryKind, Trace

_GRADIENT_WORDS = frozenset(["requires_grad", "grad_fn", "retain_grad", "enable_grad"])


class Entry(NamedTuple):
    path: Path
    kind: EntryKind
    name: str = ""
    method: str = ""
    arguments: tuple[str, ...] = ()  # a script's command line
    folder: Path | None = None  # its working directory, if not its own
    plain: frozenset[str] = frozenset()  # the arguments that callers in view only ever give plain data
    is_guessed: bool = False  # nobody wrote this command line down
    is_cautious: bool = False  # unknown tensors may need grad, so that a write can be called safe
    types: tuple[Typed, ...] = ()  # of arguments, as jedi infers them

    @property
    def label(self) -> str:
        return f"{self.name}.{self.method}" if self.method else self.name


def is_trained(files: Files, survey: Survey, entry: Entry) -> bool:
    """Whether a definition with no caller in view is run with grad on. Names decide only where the code does not."""
    top = survey.units.get(entry.name)
    unit = top.methods.get(entry.method, top) if top else None
    if top is None or unit is None:
        return True
    if entry.kind == "class" and not top.methods.keys().isdisjoint(("forward", "training_step")):
        return True
    if unit in survey.trainers or not _GRADIENT_WORDS.isdisjoint(survey.vocabulary(unit).names):
        return True
    packages = takewhile(files.is_package, entry.path.parents[:3])
    places = (entry.path.stem, *(folder.name for folder in packages))
    owner, function = ("", entry.name) if entry.kind == "function" else (entry.name, entry.method)
    return not priors.serves_data_or_inference(owner, function, places)


class Start:
    """Runs one entry point on a machine."""

    def __init__(self, m: Machine, entry: Entry, survey: Survey, files: Files) -> None:
        self.m, self.entry, self.survey, self._files = m, entry, survey, files
        self.stop: Gap | None = None
        self.second_call: int | None = None  # when it began, on the tape's clock
        self.is_module = self.assumes_inference = self._was_called = False

    @property
    def trace(self) -> Trace:
        return Trace(self.m, self.entry.kind, self.entry.label, self.second_call, self.stop)

    def run(self) -> None:
        m, entry = self.m, self.entry
        if entry.kind == "script":
            m.short_loop, m.side_call_steps = LIMITS.script_short_loop, LIMITS.script_side_call_steps
            m.block(m.home.outline.tree.body)
            if not m.path and m.last_raise:
                with m.at(m.last_raise.node, m.last_raise.frame):
                    self.stop = m.gap("lost", "the launch ends here, with an exception or an exit")
            return
        target = m.home.find(m, entry.name)
        if entry.kind == "function" and target is not None:
            self._call(target, target, bound=False)
        elif isinstance(target, Class) and FUNCTION not in target.mro:
            self._run_class(target)

    def _run_class(self, cls: Class) -> None:
        m, name = self.m, self.entry.method
        member = cls.lookup(m, name or "forward") or (None if name else cls.lookup(m, "__call__"))
        if isinstance(member, Wrapped) and member.kind.endswith("method"):
            self.is_module = MODULE in cls.mro
            self._call(cls.attribute(m, name), member, bound=member.kind == "classmethod")
            return
        instance = build(m, cls, known=values_for(m, self.entry.types, of_constructor=True))
        self.is_module = is_module(instance)
        if not name and cls.lookup(m, "training_step") and cls.lookup(m, "manual_backward"):
            stub(m, "lightning").attribute(m, "fit_alone").call(m, Args([instance]))
        elif name == "__init__" or member is None:
            return
        elif isinstance(member, Wrapped):
            self._assume_loss(tensors_in(m, instance.attribute(m, name)))
        else:
            self._call(instance.attribute(m, name) if name else instance, member, bound=True, is_forward=not name)

    def _call(self, callee: Value, definition: Value, bound: bool, is_forward: bool = False) -> None:
        m, tape = self.m, tape_of(self.m)
        function = function_behind(definition)
        flags: dict[str, Value] = {}
        given: list[Value] = []
        known = values_for(m, self.entry.types if not self._was_called else (), of_constructor=False)
        self._was_called = True

        def once() -> Value:
            args = inputs_for(m, function, bound, is_forward, flags) if function else Args([_any_input(m)])
            if function:
                m.point_at(function.node, function.scope)
            args.keywords.update(known)
            given.extend(args.values())
            result = callee.call(m, args)
            if tape.digest and is_none(result):  # writing to its arguments is all that it is for
                for value in args.values():
                    tape.digest.observe(tensors_in(m, value))
            return result

        trains = function is not None and self._trains(function)
        # What a training loop is handed is data, and a routine that gives nothing back is run with grad off.
        run_of(m).inputs_need_grad = not trains and (is_forward or function is None or _gives_results(function))
        if not (is_forward and self.is_module) and not trains and not (self.entry.is_cautious or self._is_trained()):
            m.gap("assumed", f"`{self.entry.label}` is taken to run without gradients, going by its name")
            tape.grad_enabled, self.assumes_inference = FALSE, True
            once()
            return
        run_of(m).trains = trains
        started, earlier = tape.clock, len(tape.writes)
        result = once()
        outputs = tensors_in(m, result)
        if self._runs_what_was_built(result):
            return
        has_state = any(write.tensor.origin().born <= started for write in tape.writes[earlier:])
        if is_forward and not tape.backwards and (has_state or any(name.endswith(KEPT) for name in flags)):
            self.second_call = tape.clock
            outputs += tensors_in(m, once())
        self._assume_loss(outputs + [found for value in given for found in _stored_in(m, value)])

    def _runs_what_was_built(self, made: Value) -> bool:
        """A factory is the caller that shows which parts a module is given."""
        is_factory = self.entry.kind == "function" and not self.is_module and not tape_of(self.m).backwards
        forward = made.cls.lookup(self.m, "forward") if isinstance(made, Instance) and is_module(made) else None
        if not is_factory or forward is None:
            return False
        self.is_module = True
        self._call(made, forward, bound=True, is_forward=True)
        return True

    def _trains(self, function: Function) -> bool:
        """It reaches a backward, by itself or through helpers."""
        if function.scope.module is self.m.home:
            return any(unit.node is function.node for unit in self.survey.trainers)
        return not BACKWARDS.isdisjoint(function.scope.module.outline.vocabulary(function.node).calls)

    def _is_trained(self) -> bool:
        is_plain_object = self.entry.kind != "function" and not self.is_module
        return is_trained(self._files, self.survey, self.entry) and (
            not is_plain_object or priors.speaks_of_training(self.entry.label)
        )

    def _assume_loss(self, outputs: Operand) -> None:
        tape = tape_of(self.m)
        if not tape.backwards and not _has_stepped(tape) and (tape.contested or tape.digest or _has_expanded(tape)):
            self.m.switch(TRUE)
            run_backward(tape, outputs, None, TRUE)


def _gives_results(function: Function) -> bool:
    """It returns or yields something, or stores something by name in an argument."""
    if isinstance(function.node, ast.Lambda) or function.scope.module.outline.is_generator(function.node):
        return True
    parameters = {parameter.arg for parameter, _ in function.parameters()[1 if function.owner else 0 :]}
    for statement in (node for top in function.node.body for node in nested_statements(top)):
        if isinstance(statement, ast.Return) and getattr(statement.value, "value", statement.value) is not None:
            return True
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            by_key = (
                isinstance(target, ast.Subscript) and is_no_tensor(target.slice) and not hasattr(target.slice, "elts")
            )
            if by_key and root_name(target) in parameters:
                return True
    return False


def _stored_in(m: Machine, argument: Value) -> Operand:
    """What a function leaves in a record that its caller gave it may reach a loss, as what it returns may."""
    argument = argument.now(m)
    stored = argument.notes.values() if isinstance(argument, Unknown) else ()
    held = (value for value in stored if not isinstance(value, Unknown) or value.sources)
    return [found for value in held for found in tensors_in(m, value) if found[1].relation != "argument"]


def _has_stepped(tape: Tape) -> bool:
    return any(write.action.form == "step" for write in tape.writes)


def _has_expanded(tape: Tape) -> bool:
    return any(write.tensor.expanded for write in tape.writes)


def _any_input(m: Machine) -> Value:
    tensor = argument_tensor(m, "input", None)
    assume_grad(m, tensor)
    return tensor
