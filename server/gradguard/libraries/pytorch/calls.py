"""Matches a call's arguments to an operation's slots, and describes them to the table."""

from __future__ import annotations

from gradguard.autograd.tensors import Argument, Operand
from gradguard.interpreter.choices import Choice, choose, options_of, present_part
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import MISSING, Args, Const, Value
from gradguard.libraries.facts import Feature
from gradguard.libraries.pytorch.tensors import TensorValue, has_shadow, is_likely, operand_of, operands_of
from gradguard.libraries.table import Signature

# What a setting is taken to be where the code does not show it.
_USUAL = {"inplace": "False", "training": "True", "train": "True", "max_norm": "none", "dropout_p == 0": "True"}
_TENSOR_SLOTS = frozenset({"input", "first", "second", "weight", "index", "mask", "target", "query", "key", "mat2"})
_SEQUENCE_SLOTS = frozenset({"tensors", "operands", "hx", "sequences"})


def bind(signature: Signature, args: Args, m: Machine) -> tuple[dict[str, Value], dict[str, Argument]]:
    """Each slot's value, and which argument gave it."""
    slots, given = signature.slots, args.positional
    values = dict(zip(slots, given, strict=False))
    places: dict[str, Argument] = dict(zip(slots, range(len(given)), strict=False))
    if signature.variadic and len(given) > len(slots):
        rest = given[len(slots) :]
        whole = len(rest) == 1 and not isinstance(rest[0], (Const, TensorValue, Unknown))
        values[signature.variadic] = rest[0] if whole else Sequence(m, rest, "tuple")
    for keyword, value in args.keywords.items():
        slot = signature.keywords.get(keyword, keyword)
        values[slot], places[slot] = value, keyword
    if args.spread and not given and slots:
        values.setdefault(slots[0], args.spread.item(m, Const(0)))
    return values, places


class Call:
    """One call of an operation or a layer."""

    __slots__ = ("layer", "m", "operands", "places", "signature", "spread", "state", "undecided", "values")

    def __init__(self, m: Machine, signature: Signature, args: Args, layer: Instance | None = None) -> None:
        self.m, self.signature, self.layer = m, signature, layer
        self.values, self.places = bind(signature, args, m)
        self.spread = args.spread is not None
        self.operands: dict[str, Operand] = {}
        self.state: dict[str, Value | None] = {}
        self.undecided: Choice | None = None  # a setting on which the table's answer depends

    def value(self, slot: str) -> Value | None:
        if slot.startswith("self.") and self.layer:
            value = self.layer.attributes.get(slot, None) or self.layer.find(self.m, slot[5:])
        else:
            value = self.values.get(slot) or self.state.get(slot)
            if value is None and self.layer and slot not in self.signature.keywords:
                value = self.layer
                for name in slot.split("."):
                    value = value.find(self.m, name) if isinstance(value, Instance) else None
                self.state[slot] = value  # a parametrized weight is computed once for a call
        if value is not None:
            cond, value = present_part(self.m, value)
            if cond:
                return value
        return Const(self.signature.defaults[slot]) if slot in self.signature.defaults else None

    def operand(self, slot: str, differentiable: bool = True) -> Operand:
        found = self.operands.get(slot)
        if found is None:
            value = self.values.get(slot) or self.value(slot)
            if isinstance(value, (TensorValue, Const)) or (isinstance(value, Unknown) and slot not in _SEQUENCE_SLOTS):
                found = operand_of(self.m, value, slot in _TENSOR_SLOTS, differentiable)
            elif isinstance(value, Choice) and not any(isinstance(option, Sequence) for option in value.parts()):
                found = operand_of(self.m, value, False, differentiable)
            else:
                found = operands_of(self.m, value, slot in _SEQUENCE_SLOTS)
            self.operands[slot] = found
        return found

    def needs_tensor(self, slot: str) -> bool:
        """Whether a number would not do in this slot."""
        return slot in _TENSOR_SLOTS or slot in _SEQUENCE_SLOTS

    def deciding(self, slot: str) -> Operand:
        """What must need grad for a save that depends on this slot. Of an LSTM's state, that is the hidden half."""
        state = self.value(slot) if slot == "hx" else None
        if state is None:
            return self.operand(slot)
        m = self.m
        halves = [(cond, it.item(m, Const(0)) if isinstance(it, Sequence) else it) for cond, it in options_of(state)]
        return operands_of(m, choose(m, halves), certain=True)

    def feature(self, question: str) -> Feature | None:
        slot, _, compared = question.partition(" == ")
        value = self.value(slot)
        if isinstance(value, Choice):
            answers = {self._describe(slot, option, compared) for option in value.parts() if option is not MISSING}
            if "tensor" in answers or "tensors" in answers:
                return "tensor" if "tensor" in answers else "tensors"
            if len(answers) > 1:
                self.undecided = self.undecided or value
            answer = answers.pop()
        else:
            answer = self._describe(slot, value, compared)
        return answer or _USUAL.get(question.removeprefix("self."))

    def _describe(self, slot: str, value: Value | None, compared: str) -> Feature | None:
        if compared:
            items = list(value.parts()) if isinstance(value, Sequence) else [value]
            known = all(isinstance(item, Const) for item in items)
            return str(all(item and item.key() == int(compared) for item in items)) if known else None
        if value is None:
            return "none"
        if isinstance(value, TensorValue):
            return "tensor"
        if isinstance(value, Const):
            held = value.value
            return "none" if held is None else repr(held) if isinstance(held, (bool, str)) else "number"
        if isinstance(value, Unknown):
            if slot in ("p", "ord"):
                return "number"
            if slot.removeprefix("self.") in _USUAL or isinstance(self.signature.defaults.get(slot), (bool, str)):
                return None
            if slot in _SEQUENCE_SLOTS:
                return "tensors"
            is_tensor = not value.plain and (
                slot in _TENSOR_SLOTS or value.sources or is_likely(value) or has_shadow(value)
            )
            return "tensor" if is_tensor else None if slot.startswith("self.") else "number"
        if value.type_name in ("list", "tuple"):
            return "tensors" if self.operand(slot) else "sequence"
        return "other"
