"""Does to the tape what the table says that an operation does."""

from __future__ import annotations

import ast
import re
from functools import cache

from gradguard.autograd.digest import viewed
from gradguard.autograd.lineage import Link, links_to
from gradguard.autograd.tensors import Action, CallForm, Hazard, Node, Write, WriteForm
from gradguard.interpreter.choices import Choice, either_value
from gradguard.interpreter.conditions import FALSE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence, items_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Flag, Native, Value, constant, integer, is_none
from gradguard.libraries import table
from gradguard.libraries.facts import Behaviour, Nesting, Result
from gradguard.libraries.python.records import named_tuple_class
from gradguard.libraries.pytorch.calls import Call
from gradguard.libraries.pytorch.dtypes import FAMILIES, family_of
from gradguard.libraries.pytorch.lineages import call_links, taken_out
from gradguard.libraries.pytorch.placement import Placement
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.saving import Saving
from gradguard.libraries.pytorch.shapes import Pieces, describe_result, describe_view, lay_out_like
from gradguard.libraries.pytorch.strides import (
    ATTENTION,
    check_overlap,
    copies_onto_itself,
    drop_plain_mask,
)
from gradguard.libraries.pytorch.tensors import TensorValue, each_tensor, fresh, operand_of

_SAME_VALUES = {"truediv": "div", "multiply": "mul", "subtract": "sub", "divide": "div", "true_divide": "div"}
_SAME_VALUES |= dict.fromkeys(("masked_fill", "where", "setitem"), "select")
_RESHAPE_IN_PLACE = ("unsqueeze_", "squeeze_", "transpose_", "t_", "resize_", "resize_as_", "as_strided_", "set_")
_COMPOSITE = re.compile(r"(?i)cell|lstm|gru|rnn|attention|transformer|loss|entropy|_div|cosine|dist|einsum|bilinear")


@cache
def bare_name(name: str) -> str:
    """ "mul" for "Tensor.__rmul__", "add_" for "Tensor.__iadd__"."""
    name = name.rpartition(".")[2]
    if not name.startswith("__") or name.endswith("item__"):
        return name
    name = name.strip("_")
    if name.startswith("i") and name != "invert":
        return bare_name(f"__{name[1:]}__") + "_"
    name = name[1:] if name.startswith("r") and name != "rshift" else name
    return "div" if name == "truediv" else name


@cache
def _is_composite(name: str) -> bool:
    return bool(_COMPOSITE.search(name))


@cache
def _value_name(name: str) -> str:
    name = name.strip("_").lower()
    return _SAME_VALUES.get(name, name)


@cache
def native(name: str) -> Native | None:
    operation = table.operation(name)
    return Native(lambda m, args: apply(m, operation, args)) if operation else None


def call_named(m: Machine, name: str, *values: Value) -> Value:
    operation = table.operation(name)
    return apply(m, operation, Args(list(values))) if operation else m.unknown(f"`{name}`, which is not modelled")


def apply(m: Machine, operation: table.Operation, args: Args, layer: Instance | None = None) -> Value:
    call = Call(m, operation.signature, args, layer)
    if operation.name.endswith(ATTENTION):
        drop_plain_mask(m, call)
    behaviour = operation.behaviour(call.feature)
    if call.undecided is not None:
        return call.undecided.each(m, lambda _: apply(m, operation, args, layer), skip_none=False)
    name = bare_name(operation.name)
    rate = call.value("self.p" if layer else "p") if "ropout" in name else None
    if isinstance(rate, Choice) and any(constant(option) == 0 for option in rate.parts()):
        return rate.each(m, lambda _: apply(m, operation, args, layer))
    if constant(rate) == 0:
        return call.value("input") or NONE
    if isinstance(rate, Unknown) and run_of(m).is_cautious and not behaviour.writes:
        dropped = _Application(m, name, call, behaviour, _call_form(m, operation.name, layer), operation.name).run()
        is_zero = m.phase(rate).fact(m, "the rate of a dropout is 0", "guess")
        return either_value(m, is_zero, call.value("input") or NONE, dropped)
    if behaviour.nesting == "python" and not behaviour.writes:
        if digest := tape_of(m).digest:
            digest.observe(call.operand("input"))
        taken = call.operand("input") if name in ("item", "tolist") else []
        return taken_out(m, m.plain(), name, links_to([it for it in taken if it[1].family != "int"], "number"))
    return _Application(m, name, call, behaviour, _call_form(m, operation.name, layer), operation.name).run()


def _call_form(m: Machine, name: str, layer: Instance | None) -> CallForm:
    if layer is None:
        return "reflected" if name.startswith("Tensor.__r") else "method" if name.startswith("Tensor.") else "function"
    containers = run_of(m).containers
    return "inside" if containers and containers[-1].frame is m.frame and containers[-1].node is m.node else "function"


class _Application:
    __slots__ = ("behaviour", "call", "called_as", "m", "name", "node", "placement", "results", "row", "tape")

    def __init__(self, m: Machine, name: str, call: Call, behaviour: Behaviour, called_as: CallForm, row: str) -> None:
        self.called_as, self.row = called_as, row
        self.m, self.name, self.call, self.behaviour, self.tape = m, name, call, behaviour, tape_of(m)
        self.node: Node | None = None
        self.results: dict[int, Value] = {}

    def run(self) -> Value:
        m, call, behaviour, tape = self.m, self.call, self.behaviour, self.tape
        sources = [(call.places.get(slot), call.operand(slot)) for slot in behaviour.grad_from]
        self.placement = Placement(m, self.row, call, behaviour)
        for slot in behaviour.unrecorded:
            self._write(slot, None)
        first = behaviour.results[0] if behaviour.results else None
        only_aliases = first is not None and first.alias and first.alias_sure and not behaviour.writes
        if sources and not (only_aliases and len(behaviour.results) == 1):
            self.node = tape.record(self.name, sources)
        if node := self.node:
            node.builder, node.called_as = call.layer.site if call.layer else None, self.called_as
            node.row, node.operands = self.row, call.operands
            node.composite = _is_composite(self.name)
            node.holds = node.when if behaviour.frees else FALSE
        saving = Saving(m, self.name, node, call, behaviour, self.placement) if node else None
        if saving:
            saving.save_arguments()
        content = self._content() if tape.digest else None
        for slot in behaviour.writes:
            if slot not in behaviour.unrecorded:
                self._write(slot, node)
            if tape.digest and content:
                tape.digest.write(call.operand(slot), content)
        out = call.values.get("out")
        if not is_none(out) and operand_of(m, out, certain=True):
            return self._into(out or NONE, content)
        result = self._nested(behaviour.nesting)
        if saving:
            saving.save_results(self._result)
        return result

    def _content(self) -> frozenset[int] | None:
        call, digest = self.call, self.tape.digest
        slots = {*self.behaviour.grad_from, *(s for s, v in call.values.items() if isinstance(v, TensorValue))} - {
            "out"
        }
        if digest and self.name == "clone":
            return digest.of(call.operand("input"))
        if digest and self.name in ("unsqueeze_", "squeeze_", "transpose_", "t_"):
            return viewed(digest.of(call.operand("input")))
        operands, numbers = [call.operand(slot) for slot in sorted(slots)], map(constant, call.values.values())
        return digest.computed(_value_name(self.name), operands, numbers) if digest else None

    def _write(self, slot: str, node: Node | None) -> None:
        m, call, behaviour = self.m, self.call, self.behaviour
        target = call.operand(slot)
        if not target:
            return
        action = Action(m.here(), self._form(), self.name, call.places.get(slot))
        action.unrecorded = slot in behaviour.unrecorded
        others = [found for name, operand in call.operands.items() if name != slot for found in operand]
        action.refuses_overlap = behaviour.refuses_overlap and not copies_onto_itself(self.name, target, others)
        action.overlap_needs_backward = behaviour.overlap_needs_backward
        if action.form == "flag":
            flag = call.value("self.inplace" if call.layer else "inplace")
            action.flag = flag.site if isinstance(flag, Flag) else None
            action.builder = call.layer.site if call.layer else None
            action.in_container = self.called_as == "inside"
        elif action.form == "item" and m.assigning is not None:
            action.target = m.assigning.value
        if self.tape.keeps_lineage and not action.unrecorded:
            own = links_to(target)
            self.tape.blend(target, self.name, [link for link in self._links(True) if link not in own])
        self.tape.write(target, action, node)
        for _, tensor in target if self.name in _RESHAPE_IN_PLACE else ():
            tensor.sizes, tensor.rank = None, tensor.rank if self.name.startswith("t") else None
        if behaviour.refuses_overlap:
            check_overlap(m, self.name, target, others)

    def _links(self, differentiable: bool) -> list[Link]:
        return call_links(self.m, self.name, self.call, self.behaviour.grad_from, differentiable)

    def _form(self) -> WriteForm:
        if self.call.layer or not self.name.endswith("_"):
            return "flag"
        if isinstance(self.m.node, ast.AugAssign):
            return "augmented"
        if self.name == "__setitem__":
            return "item"
        return "method" if self.called_as == "method" else "function"

    def _into(self, out: Value, content: frozenset[int] | None) -> Value:
        m, tape = self.m, self.tape
        target = operand_of(m, out, certain=True)
        for _, tensor in target:
            tensor.sizes = None  # it is resized to fit
        action = Action(m.here(), "out", self.name, "out", unrecorded=True, refuses_overlap=True)
        tracked = m.logic.both(tape.needs(target), tape.grad_enabled) if self.behaviour.grad_from else FALSE
        tracked = m.logic.both(m.logic.either(tracked, self.node.when if self.node else FALSE), m.path)
        for cond, tensor in target:
            if refused := m.logic.both(cond, tracked):
                write = Write(action, tensor, refused, tape.tick())
                tape.report(Hazard("out-argument", refused, write.time, tensor, write))
                if self.node:
                    tape.rebase(write, self.node)  # go on as if it had been allowed
        if tape.keeps_lineage:
            tape.blend(target, self.name, self._links(True))
        if not tracked:
            tape.write(target, action)
        if tape.digest and content:
            tape.digest.write(target, content)
        return out

    def _nested(self, nesting: Nesting | str) -> Value:
        m = self.m
        if isinstance(nesting, int):
            return self._result(nesting)
        if isinstance(nesting, tuple):
            parts = [self._nested(inner) for inner in nesting]
            if len(self.behaviour.fields) == len(parts):
                return named_tuple_class(m, self.name, list(self.behaviour.fields)).call(m, Args(parts))
            return Sequence(m, parts, "tuple")
        if nesting == "python":
            return NONE
        result = self.behaviour.results[0]
        if result.alias == "same":
            return self.call.value(result.alias_of or "input") or NONE
        site, enabled = m.here(), self.tape.grad_enabled

        def piece() -> Value:
            now, self.tape.grad_enabled = self.tape.grad_enabled, enabled
            with m.at(site.node, site.frame):
                made = self._make(result)
            self.tape.grad_enabled = now
            return made

        number = self._piece_count()
        return Sequence(m, [piece() for _ in range(number)], "tuple") if number else Pieces(m, piece, self.tape.tick())

    def _piece_count(self) -> int | None:
        call = self.call
        number = integer(call.values.get("chunks"))
        sizes = next((v for s, v in call.values.items() if s.startswith("split_size") or s == "tensors"), None)
        if isinstance(sizes, Sequence) and sizes.exact and sizes.runs is None:
            number = len(items_of(self.m, sizes))
        number = number or self.m.expected_length
        return number if number and number <= 16 else None

    def _result(self, index: int) -> Value:
        if index not in self.results:
            self.results[index] = self._make(self.behaviour.results[index], index)
        return self.results[index]

    def _make(self, result: Result, index: int = 0) -> Value:
        m, call = self.m, self.call
        if result.alias is None:
            return self._fresh(result, index)
        source = call.operand(result.alias_of or "input")
        if result.alias == "same":
            aliased = each_tensor(m, source, lambda tensor: tensor)
        elif result.alias == "detach":
            aliased = each_tensor(m, source, self.tape.detach)
        else:
            aliased = each_tensor(m, source, lambda t: describe_view(m, self.tape.view(t, self.name), call, result))
        if result.alias_sure:
            return aliased
        returned = "its input" if result.alias == "same" else "a view"
        return maybe(m, f"`{self.name}` returns {returned}", aliased, self._fresh(result, index))

    def _fresh(self, result: Result, index: int) -> TensorValue:
        m, call, tape = self.m, self.call, self.tape
        made = fresh(m, self.name, self._family(result))
        describe_result(made, call, result)
        self.placement.describe(made, result)
        if self.name == ATTENTION and any(isinstance(saved.what, int) and saved.sure for saved in self.behaviour.saves):
            lay_out_like(made, call.operand("query"))
        differentiable = result.differentiable and made.family not in ("int", "bool")
        if differentiable:
            tape.attach(made, self.node)
        if tape.keeps_lineage:
            is_inverse = self.called_as == "reflected" and self.name == "div"  # `1 / x` is no multiple of `x`
            made.lineage = tape.lineage("reciprocal" if is_inverse else self.name, self._links(differentiable))
        if wanted := call.values.get("requires_grad"):
            tape.require_grad(made, wanted.truth(m))
        if result.inner_view:
            made.extras = {"<inner view>": NONE}
        if tape.digest and (content := self._content()):
            tape.digest.hold(made, content if not index else frozenset({hash((content, index))}))
        return made

    def _family(self, result: Result) -> str | None:
        call = self.call
        if (dtype := call.values.get("dtype")) and not is_none(dtype):
            return family_of(dtype)
        if self.name in ("arange", "full"):
            return "float" if any(isinstance(constant(v), float) for v in call.values.values()) else None
        if result.family or self.node:
            return result.family or "float"
        families = [t.family for operand in (call.operands.values() or [call.operand("input")]) for _, t in operand]
        if any(isinstance(value, Const) and isinstance(value.value, float) for value in call.values.values()):
            families.append("float")
        return max(families, key=FAMILIES.index, default=None)


def maybe(m: Machine, text: str, then: Value, otherwise: Value) -> Value:
    return either_value(m, m.undecided("may", text), then, otherwise)
