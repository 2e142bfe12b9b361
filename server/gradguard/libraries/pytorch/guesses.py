"""What to make of unknown values and calls: the least that the code shows."""

from __future__ import annotations

from gradguard.autograd.tensors import Guess, Operand
from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Bound, Const, Slice, Value
from gradguard.libraries import priors
from gradguard.libraries.priors import is_scalar_name
from gradguard.libraries.pytorch.lineages import foreign_result, stored_in
from gradguard.libraries.pytorch.modules import is_module
from gradguard.libraries.pytorch.networks import call_network, network_attribute, network_behind
from gradguard.libraries.pytorch.optimizers import OPTIMIZER
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import (
    METHODS,
    PROPERTIES,
    TENSOR,
    Input,
    Likely,
    TensorsInput,
    TensorValue,
    guessed_result,
    has_shadow,
    is_likely,
    is_no_tensor,
    is_text,
    mark_as_no_tensor,
    parameter,
    promote,
    tensors_in,
)
from gradguard.libraries.shelves import Foreign, foreign
from gradguard.source.missing import missing_package, unknown_call_of

# Lists, strings, arrays, loggers and distributions have these too.
_NOT_TENSOR_ONLY = frozenset([
    "add", "split", "count", "index", "sort", "log", "mode", "new", "get", "put", "select", "values", "indices", "data",
])  # fmt: skip
_COMMON = _NOT_TENSOR_ONLY | {
    "type", "to", "cuda", "cpu", "real", "imag", "device", "shape", "size", "ndim", "dtype", "T", "reshape",
    "transpose", "squeeze", "flatten", "ravel", "sum", "mean", "max", "min", "std", "var", "any", "all", "item",
    "tolist", "clip", "round", "repeat", "argmax", "argmin", "argsort", "cumsum", "cumprod", "prod", "dot", "take",
    "nonzero", "diagonal", "swapaxes", "conj", "trace", "resize", "view", "numpy", "equal", "div", "sub", "eval",
    "half", "inverse", "histogram", "unique", "abs", "median", "diff", "rename", "apply",
}  # fmt: skip
_CUT = "<cut>"


def unknown_attribute(m: Machine, value: Unknown, name: str) -> Value | None:
    if value.plain:
        return None
    looks_like_tensor = (is_likely(value) or bool(value.sources)) and not is_no_tensor(value)
    if not looks_like_tensor and (known := network_attribute(m, value, name)):
        return known
    # Reading `args.pin_memory` shows nothing. Calling it does.
    if (name in PROPERTIES or (name in METHODS and looks_like_tensor)) and _shows_tensor(value, name):
        return promote(m, value).attribute(m, name)
    if isinstance(value, Likely) and isinstance(value, Input):
        # `batch.x` may be a tensor, but `args.alpha` is not.
        part = value.notes[name] = Input(value.reason, value.site)
        part.owner, part.label = value, name
        return part
    return None


def _shows_tensor(value: Unknown, name: str) -> bool:
    if is_no_tensor(value):
        return False
    if is_likely(value):
        return name != "values"
    return name not in _COMMON or (bool(value.sources) and name not in _NOT_TENSOR_ONLY)


def recognise(m: Machine, value: Unknown, use: Value | str, stored: Value | None) -> Value | None:
    if value.plain:
        if stored is not None:
            stored_in(m, value, stored)
        return None
    if isinstance(use, str):
        return promote(m, value) if use in ("requires_grad", "grad") else None
    if is_text(use):
        mark_as_no_tensor(value)
    if is_no_tensor(value):
        return None
    several = isinstance(use, Sequence) and any(
        isinstance(part, Slice) or part.key() in (None, ...) for part in use.items
    )
    by_tensor = isinstance(use, TensorValue)
    holds_graph = stored is not None and isinstance(use, (Sequence, Slice)) and bool(tensors_in(m, stored, 0))
    if by_tensor or holds_graph or (several and (is_likely(value) or value.sources)):
        return promote(m, value)
    if stored is not None:
        run_of(m).note_lost_write(m.here(), value)
    return None


def instance_of(m: Machine, value: Value, cls: Class) -> Cond | None:
    if not isinstance(value, Unknown):
        return FALSE if cls is TENSOR else None
    if cls is TENSOR and value.plain:
        return FALSE
    if is_likely(value) and value.owner is not None and not isinstance(value, Input):
        return int(cls is TENSOR)  # an item of what a network returned: recursive helpers stop here
    if isinstance(value, Input) and cls is TENSOR:
        # Code that takes a tensor or something else is analysed for the tensor.
        is_tensor = not isinstance(value, TensorsInput) and value.site is not None and not is_scalar_name(value.label)
        return int(is_tensor and bool(promote(m, value)))
    if cls.name in ("list", "tuple", "dict", "Tensor"):
        return value.part("__class__").equals(m, cls.name)  # type: ignore[attr-defined, no-any-return]
    return None


def unknown_call(m: Machine, callee: Unknown, args: Args, resets: bool = True) -> Value:
    given = args.values()
    if callee.plain:
        if digest := tape_of(m).digest:
            for value in given:
                if held := tensors_in(m, value):
                    digest.observe(held)
        return foreign_result(m, foreign() if isinstance(callee, Foreign) else m.plain(), callee, given)
    if handled := _training_call(m, callee, args) or _tensor_method(m, callee, args):
        return handled
    _note_argument_call(m, callee)
    label, owner = callee.label, callee.owner
    sources = [found for value in (*given, *callee.sources) for found in tensors_in(m, value)]
    package = missing_package(callee.reason)
    reason = unknown_call_of(label, package)
    if not package and not isinstance(callee, Input) and callee.site and not callee.reason.startswith("a call of"):
        reason += f": it is {callee.reason}"
    if sources:
        tape_of(m).expose(m.gap("escape", f"it goes into {reason}"), sources)
    for step in (it for it in given if isinstance(it, Function) and _runs_backward(m, it)):
        _call_as_trainer(m, step, label)
    if run_of(m).is_cautious:
        for function in filter(None, (_code_of(m, value) for value in given)):
            run_of(m).handed_out[function.node] = m.gap("escape", f"`{function.name}` may be called by {reason}")
    _hand_out(m, [*given, *([owner] if owner else [])], sources)
    takes_data = any(not isinstance(value, Const) for value in given)
    if takes_data and (network := network_behind(m, callee, given)):
        return call_network(m, network, sources)
    if resets:
        for value in given if given or not isinstance(owner, Instance) else [owner]:
            _forget_state(m, value, set())
    m.unknowns[callee.reason] += 1
    is_layer, cuts = takes_data and _held_by_module(m, callee), priors.cuts_graph(label)
    if is_layer and (sources or priors.has_weights(label)) and not cuts:
        sources.append((TRUE, parameter(m, label)))  # it will have weights of its own
    if not sources or cuts:
        if isinstance(callee, Input) and isinstance(owner, Input) and label in _COMMON:
            return owner.new_part()  # `x.sum()` is as much a tensor as `x` is
        result = Unknown(reason, m.here())
        if sources:
            m.gap("assumed", f"`{label}` is taken to pass no gradient on, going by its name")
            result.notes[_CUT] = guessed_result(m, Guess("call", label), sources)
        return result
    passes = is_layer or isinstance(callee, Input) or priors.is_loss(label) or bool(callee.sources)
    made = guessed_result(m, Guess("call" if passes else "may", label), sources)
    return (Likely if passes else Unknown)(reason, m.here(), (made,))


def _runs_backward(m: Machine, function: Function) -> bool:
    return not function.active and m.libraries.mentions_milestone(
        function.scope.module.outline.vocabulary(function.node)
    )


def _call_as_trainer(m: Machine, step: Function, trainer: str) -> None:
    """What is handed a function with a backward in it will call that, and more than once."""
    required = [parameter for parameter, default in step.parameters() if default is None]
    with m.under(m.undecided("likely", f"{f'`{trainer}`' if trainer else 'unknown code'} calls `{step.name}`")):
        for _ in range(2):
            step.call(m, Args([m.unknown("an argument from code that was not followed") for _ in required]))


def _code_of(m: Machine, value: Value) -> Function | None:
    code = value.cls.lookup(m, "forward") if isinstance(value, Instance) else value
    code = code.function if isinstance(code, Bound) else code
    return code if isinstance(code, Function) else None


def _hand_out(m: Machine, values: list[Value], tensors: Operand) -> None:
    """Unknown code may freeze, flag, clear or step whatever it is handed."""
    tape = tape_of(m)
    if tape.keeps_lineage:
        for value in values:
            tape.ledger.handed_out.setdefault(value, m.steps)
        for _, tensor in tensors:
            tensor.base.lineage = tensor.base.lineage if tensor.base.needs else None


def _note_argument_call(m: Machine, callee: Unknown) -> None:
    while isinstance(callee.owner, Input):
        callee = callee.owner
    if isinstance(callee, Input) and not has_shadow(callee):
        run_of(m).argument_calls[m.node] = callee.label


def _tensor_method(m: Machine, callee: Unknown, args: Args) -> Value | None:
    owner, name = callee.owner, callee.label
    is_method = isinstance(owner, Unknown) and name in METHODS and owner.notes.get(name) is callee
    if is_method and isinstance(owner, Unknown) and name != "backward" and _shows_tensor(owner, name):
        return promote(m, owner).attribute(m, name).call(m, args)
    return None


def _held_by_module(m: Machine, callee: Unknown) -> bool:
    """It is called as `self.name(...)` in a module, or is an item of such an attribute."""
    function = m.frame.function
    parameters = function.parameters() if function and function.owner else []
    receiver = m.frame.names.get(parameters[0][0].arg) if parameters else None
    if receiver is None or not is_module(receiver) or not isinstance(receiver, Instance):
        return False
    current: Value | None = callee
    while isinstance(current, Unknown):
        if any(
            held is current or (isinstance(held, Choice) and current in held.parts())
            for held in receiver.attributes.values()
        ):
            return True
        current = current.owner
    return current is receiver


def _training_call(m: Machine, callee: Unknown, args: Args) -> Value | None:
    """Wrappers that were not recognised still call backward and step by those names."""
    first = args.get(0)
    if callee.label in ("backward", "manual_backward") and isinstance(callee.owner, (Unknown, Instance)):
        if first is not None and (is_likely(first) or tensors_in(m, first, 0)):
            return METHODS["backward"].call(m, Args([first], args.keywords))
        if first is None and isinstance(callee.owner, Unknown):
            # Whatever its name said, the call that gave this passed gradients on.
            return METHODS["backward"].call(m, args.behind(callee.owner.notes.get(_CUT, callee.owner)))
    if callee.label == "step" and isinstance(first, Instance) and OPTIMIZER in first.cls.mro:
        return first.attribute(m, "step").call(m, Args([]))
    if callee.label == "prepare" and args.positional:
        return args.positional[0] if len(args.positional) == 1 else Sequence(m, args.positional, "tuple")
    return None


def _forget_state(m: Machine, value: Value, seen: set[Value]) -> Value:
    """Unknown code may have reset what it was handed, so the graphs kept there are no longer known."""
    if isinstance(value, TensorValue):
        has_history = value.base.node is not None and value.base.node.owner is None
        return m.unknown("state that unknown code may have reset") if has_history and seen else value
    if value in seen or isinstance(value, (Const, Unknown)):
        return value
    if isinstance(value, Choice):
        return choose(m, [(cond, _forget_state(m, option, seen)) for cond, option in value.options])
    if isinstance(value, Sequence) and value.type_name == "tuple" and not seen:
        return value
    m.tick()
    if isinstance(value, Instance):
        seen.add(value)
        value.attributes.update({name: _forget_state(m, held, seen) for name, held in value.attributes.items()})
        _forget_state(m, value.payload or NONE, seen)
    elif isinstance(value, Sequence):
        seen.add(value)
        items = [_forget_state(m, item, seen) for item in value.items]
        if value.type_name == "tuple":
            return value if items == value.items else m.unknown("state that unknown code may have reset")
        value.items = items
    elif isinstance(value, Mapping):
        seen.add(value)
        value.slots = {name: (key, _forget_state(m, held, seen)) for name, (key, held) in value.slots.items()}
    return value
