"""Tensors as the interpreter sees them, and how other values come to be taken for tensors."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.autograd.tensors import Guess, Layout, Node, Operand, Tensor
from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown, count
from gradguard.interpreter.values import NONE, Args, Bound, Const, Method, NativeCode, Series, Value
from gradguard.libraries import priors, table
from gradguard.libraries.priors import is_scalar_name
from gradguard.libraries.pytorch.run import run_of, tape_of

TENSOR = Class("Tensor")
PARAMETER = Class("Parameter", [TENSOR])
# Filled by the modules that model them. Both take the receiver first; a property is read at once.
METHODS: dict[str, Value] = TENSOR.members
PROPERTIES: dict[str, Callable[[Machine, TensorValue], Value]] = {}
SETTERS: dict[str, Callable[[Machine, TensorValue, Value], None]] = {}

_SHADOW = "<tensor>"
_KEYED = "<keyed>"


class TensorValue(Tensor, Value):
    __slots__ = ("extras", "is_parameter", "lost")
    type_name = "Tensor"

    def __init__(self, site: Site, born: int, operation: str, parent: Tensor | None = None) -> None:
        super().__init__(site, born, operation, parent)
        self.is_parameter = False
        self.extras: dict[str, Value] | None = None  # its shape, and attributes that the user set
        self.lost: Unknown | None = None  # the unknown that it was taken for

    def attribute(self, m: Machine, name: str) -> Value:
        if read := PROPERTIES.get(name):
            return read(m, self)
        if code := METHODS.get(name):
            return Bound(code, self)
        if self.extras and name in self.extras:
            return self.extras[name]
        if self.lost and not is_tensor_method(name) and name[0] != "_" and (mistaken := self._mistaken()):
            return mistaken.attribute(m, name)
        unknown = m.unknown(f"`Tensor.{name}`, which is not modelled", sources=(self,))
        unknown.label = name
        return unknown

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return int(name in PROPERTIES or name in METHODS or name in (self.extras or ()))

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        if setter := SETTERS.get(name):
            setter(m, self, value)
        else:
            self.extras = {**(self.extras or {}), name: value}

    def delete_attribute(self, m: Machine, name: str) -> None:
        if name == "grad":
            self.set_attribute(m, name, NONE)

    def call(self, m: Machine, args: Args) -> Value:
        mistaken = self._mistaken()
        return m.libraries.unknown_call(m, mistaken, args) if mistaken else super().call(m, args)

    def _mistaken(self) -> Unknown | None:
        """It is used as no tensor can be, so the unknown that it was taken for is something else."""
        lost: Unknown | None = getattr(self.base, "lost", None)
        if lost is not None:
            lost.became = None
            mark_as_no_tensor(lost)
        return lost

    def item(self, m: Machine, index: Value) -> Value:
        if is_text(index):
            return (self._mistaken() or m.unknown("a tensor that is indexed by a string")).item(m, index)
        return METHODS["__getitem__"].call(m, Args([self, index]))

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        if is_text(index):
            (self._mistaken() or m.unknown("a tensor that is indexed by a string")).set_item(m, index, value)
        else:
            METHODS["__setitem__"].call(m, Args([self, index, value]))

    def truth(self, m: Machine) -> Cond:
        if digest := tape_of(m).digest:
            digest.observe([(TRUE, self)])
        return m.phase(self).fact(m, len(self.memory.writes))

    def length(self, m: Machine) -> Value:
        return self.attribute(m, "shape").item(m, Const(0))

    def series(self, m: Machine) -> Series:
        rows = METHODS["unbind"].call(m, Args([self])).series(m)
        length = self.length(m)
        rows.assumed = type(length) is not Const
        rows.length = m.expected_length or count(m, length)
        return rows

    def instance_of(self, m: Machine, cls: Class) -> Cond:
        return int(cls is TENSOR or cls.name in ("Variable", "Iterable") or (cls is PARAMETER and self.is_parameter))

    def stand_in(self, m: Machine) -> Value:
        return m.unknown("an item from a pass that was skipped")


class Input(Unknown):
    """An argument of an entry point. If it turns out to be a tensor, it is assumed to need grad."""

    __slots__ = ()


class Likely(Unknown):
    """Most likely a tensor, or a container of them: what a network takes or returns."""

    __slots__ = ()


class Batch(Likely):
    """From a loader whose dataset was not followed: data, with no graph."""

    __slots__ = ()


class LikelyInput(Input, Likely):
    __slots__ = ()


class TensorsInput(Input):
    """An argument that is annotated as a collection of tensors."""

    __slots__ = ()

    def new_part(self, label: str = "") -> Unknown:
        part = LikelyInput(self.reason, self.site)
        part.owner, part.label = self, label or self.label
        return part


def tensor_method(*names: str) -> Callable[[NativeCode], NativeCode]:
    def register(code: NativeCode) -> NativeCode:
        METHODS.update(dict.fromkeys(names, Method(code)))
        return code

    return register


def is_tensor_method(name: str) -> bool:
    return name in METHODS or name in table.tensor_method_names()


def fresh(m: Machine, operation: str, family: str | None = None, rank: int | None = None) -> TensorValue:
    return tape_of(m).create(TensorValue, operation, family, rank)


def source(m: Machine, operation: str, family: str | None = None, rank: int | None = None) -> TensorValue:
    """A fresh tensor that is known to be computed from no other."""
    made = fresh(m, operation, family, rank)
    made.lineage = tape_of(m).lineage(operation, [])
    return made


def parameter(m: Machine, operation: str, needs: Cond = TRUE, rank: int | None = None) -> TensorValue:
    made = source(m, operation, "float", rank)
    made.is_parameter, made.relation, made.inference = True, "parameter", FALSE
    tape_of(m).require_grad(made, needs)
    return made


def argument_tensor(m: Machine, name: str, site: Site | None) -> TensorValue:
    """What an entry point is handed: the result of something that saved nothing."""
    made = fresh(m, name)
    made.relation, made.inference, made.site = "argument", FALSE, site or made.site
    made.family = None if name in run_of(m).activations else priors.input_family(name)
    if made.family:
        m.gap("assumed", f"`{name}` is taken to hold no floats, going by its name")
        _might_need_grad(m, made, f"`{name}` needs grad")
    return made


def assume_grad(m: Machine, made: Tensor) -> None:
    """Under a variable of its own, so that a finding can say whether it rests on this."""
    run, name = run_of(m), made.operation
    if not run.inputs_need_grad or name in run.plain_inputs:
        return
    if made.family is None and made.node is None and not made.memory.writes:
        if priors.needs_no_grad(name) and name not in run.activations:
            m.gap("assumed", f"`{name}` is taken to need no grad, going by its name")
            _might_need_grad(m, made, f"`{name}` needs grad")
            return
        if name not in run.assumed_inputs:
            run.assumed_inputs[name] = m.undecided("input", name)
        needs = run.assumed_inputs[name]
        made.family, made.needs, made.node = "float", needs, Node(made.site, 0, "argument", needs, [])


def _might_need_grad(m: Machine, made: Tensor, text: str) -> None:
    """A cautious run records what would be saved if it did. No finding rests on that, but no write is safe from it."""
    if run_of(m).is_cautious:
        made.needs = m.phase(TENSOR).fact(m, text, "guess")
        made.node = Node(made.site, 0, "unknown", made.needs, [])


def shadow_of(m: Machine, value: Unknown) -> TensorValue:
    """The tensor that an unknown is, if it is one."""
    known = value.notes.get(_SHADOW)
    if isinstance(known, TensorValue):
        return known
    if isinstance(value, Input):
        made = argument_tensor(m, value.label, value.site)
    else:
        made = fresh(m, value.label or "unknown")
        made.lost, made.inference, made.site = value, FALSE, value.site or made.site
        # Its graph is as old as the call that made it, so the node goes in whatever the mode is now.
        sources = [found for held in value.sources for found in tensors_in(m, held)]
        if len(sources) == 1 and sources[0][0] == TRUE:
            made.node, made.needs = sources[0][1].base.node, sources[0][1].base.needs
        elif sources:
            tape = tape_of(m)
            enabled, tape.grad_enabled = tape.grad_enabled, TRUE
            tape.attach(made, tape.record("unknown", [(None, sources)]))
            tape.grad_enabled = enabled
        if isinstance(value, Batch):
            made.lineage = tape_of(m).lineage("DataLoader", [])
        elif not made.needs:
            with m.at((value.site or m.here()).node, (value.site or m.here()).frame):
                m.gap("lost", f"a tensor comes from {value.reason}")
            _might_need_grad(m, made, f"what comes from {value.reason} needs grad")
        if (digest := tape_of(m).digest) and sources:
            digest.hold(made, digest.computed("unknown", [sources]))
    value.notes[_SHADOW] = made
    return made


def has_shadow(value: Unknown) -> bool:
    return _SHADOW in value.notes


def promote(m: Machine, value: Unknown, differentiable: bool = True) -> TensorValue:
    """Its use shows that the unknown is a tensor."""
    made = value.became = shadow_of(m, value)
    if isinstance(value, Input) and differentiable:
        assume_grad(m, made)
    return made


def presumed(m: Machine, tensor: Value, like: Unknown) -> Value:
    """The result of arithmetic on unknowns, which is a tensor only if they are."""
    made = Unknown(like.reason, like.site, (tensor,))
    made.notes[_SHADOW] = tensor
    return made


def is_text(value: Value) -> bool:
    return value.type_name == "str" or getattr(value, "is_text", False)


def mark_as_no_tensor(value: Unknown) -> None:
    value.notes[_KEYED] = value


def is_no_tensor(value: Unknown) -> bool:
    return _KEYED in value.notes


def is_likely(value: Value) -> bool:
    return isinstance(value, Likely) and not (value.plain or is_scalar_name(value.label) or is_no_tensor(value))


def operand_of(m: Machine, value: Value | None, certain: bool = False, differentiable: bool = True) -> Operand:
    """The tensors that an argument may be. With `certain`, an unknown must be one."""
    if isinstance(value, TensorValue):
        return [(TRUE, value)]
    if value is None or isinstance(value, Const):
        return []
    value = value.now(m)
    if isinstance(value, TensorValue):
        return [(TRUE, value)]
    if isinstance(value, Choice):
        both = m.logic.both
        return [(both(c, inner), t) for c, v in value.options for inner, t in operand_of(m, v, certain, differentiable)]
    if isinstance(value, TensorsInput):
        return operand_of(m, value.item(m, Const(0)), certain, differentiable)
    if isinstance(value, Unknown) and not value.plain:
        if (certain and not is_no_tensor(value)) or is_likely(value):
            return [(TRUE, promote(m, value, differentiable))]
        return [(TRUE, shadow_of(m, value))] if value.sources or not is_scalar_name(value.label) else []
    return []


def operands_of(m: Machine, value: Value | None, certain: bool = False) -> Operand:
    """The same, for an argument that may also be a sequence of tensors."""
    value = value and value.now(m)
    if isinstance(value, Choice):
        return [(m.logic.both(c, inner), t) for c, v in value.options for inner, t in operands_of(m, v, certain)]
    if isinstance(value, Unknown):
        return operand_of(
            m,
            value.item(m, Const(0)) if isinstance(value, Input) and certain else value,
            certain and isinstance(value, Input),
        )
    if value is None or isinstance(value, (TensorValue, Const)):
        return operand_of(m, value)
    if not isinstance(value, Sequence):
        source, value = value, Sequence(m, [])
        if source.type_name not in ("tuple", "iterator", "object"):
            return []
        value.extend(m, source)
    m.tick()
    entries = [*value.entries(m), *((other, TRUE, 1) for other in (value.others or {}).values())]
    return [
        (m.logic.both(cond, inner), tensor)
        for item, cond, _ in entries
        for inner, tensor in (operands_of(m, item) if isinstance(item, Sequence) else operand_of(m, item, certain))
    ]


def tensors_in(m: Machine, value: Value, depth: int = 4) -> Operand:
    """Every tensor that a value holds, short of those in modules."""
    value = value.now(m)
    if isinstance(value, TensorValue):
        return [(TRUE, value)]
    if isinstance(value, Unknown):
        return operand_of(m, value) if value.sources or is_likely(value) or has_shadow(value) else []
    if not depth or isinstance(value, Const) or (hasattr(value, "cls") and value.cls.lookup(m, "__call__")):
        return []
    if isinstance(value, Choice):
        return [(m.logic.both(c, inner), t) for c, v in value.options for inner, t in tensors_in(m, v, depth)]
    if isinstance(value, Sequence):
        return [(m.logic.both(c, inner), t) for v, c, _ in value.entries(m) for inner, t in tensors_in(m, v, depth - 1)]
    return [found for part in value.parts() for found in tensors_in(m, part, depth - 1)]


def each_tensor(m: Machine, operand: Operand, make: Callable[[TensorValue], Value]) -> Value:
    options = [(cond, make(tensor)) for cond, tensor in operand if isinstance(tensor, TensorValue)]
    return choose(m, options) if options else m.unknown("an operation on something that is not a tensor")


def guessed_result(m: Machine, guess: Guess, sources: Operand) -> TensorValue:
    tape, made = tape_of(m), fresh(m, guess.name)
    node = tape.record(guess.name, [(None, sources)])
    if node:
        node.guess = guess
    tape.attach(made, node)
    if tape.digest:
        tape.digest.observe(sources)
        tape.digest.hold(made, tape.digest.computed(guess.name, [sources]))
    return made


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout is not Layout.DENSE or tensor.expanded is not None
