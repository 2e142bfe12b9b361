"""Unknown networks and optimizers: objects that are known only by how they are used."""

from __future__ import annotations

import re

from gradguard.autograd.tensors import Action, Guess, Operand
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Native, Value
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import Input, Likely, TensorValue, guessed_result, operands_of, parameter

_WEIGHTS = "<weights>"
_NETWORK_NAME = re.compile(r"^(model|net|network)$", re.IGNORECASE)
_HELD_NETWORK = re.compile(r"^(model|net|network|policy|actor|critic)$")
_OPTIMIZER_NAME = re.compile(r"^(opt|optim|optimi[sz]er)$")
_NOT_FORWARD = re.compile(
    r"^(save|load|log|set_|get_param|init|reset|zero_|state_|register|add_|apply|update|write|print)"
)


def weights_of(m: Machine, network: Unknown) -> TensorValue:
    """One tensor stands for all its parameters."""
    weights = network.notes.get(_WEIGHTS)
    if not isinstance(weights, TensorValue):
        weights = network.notes[_WEIGHTS] = parameter(m, network.label)
        weights.site = network.site or weights.site
    return weights


def network_attribute(m: Machine, value: Unknown, name: str) -> Value | None:
    if name == "parameters":
        return Native(lambda m, args: Sequence(m, [weights_of(m, value)]))
    if name == "named_parameters":
        return Native(lambda m, args: Sequence(m, [tuple_of(m, m.plain(), weights_of(m, value))]))
    if name in ("to", "cuda", "train", "eval", "share_memory"):
        return Native(lambda m, args: value)
    if name == "module" and _WEIGHTS in value.notes:
        return value
    if name == "load_state_dict" and _WEIGHTS in value.notes:
        return Native(lambda m, args: _update(m, [value], Action(m.here(), "load", name, unrecorded=True), False))
    if name == "requires_grad_" and _WEIGHTS in value.notes:
        return Native(lambda m, args: weights_of(m, value).attribute(m, name).call(m, args) and value)
    if name == "step" and _OPTIMIZER_NAME.match(value.label):
        return Native(lambda m, args: _step_unknown(m, value))
    return None


def _update(m: Machine, networks: list[Unknown], action: Action, needs_grad: bool) -> Value:
    weights = [weights_of(m, network) for network in networks]
    tape_of(m).write([(tensor.has_grad if needs_grad else TRUE, tensor) for tensor in weights], action)
    return NONE


def _step_unknown(m: Machine, optimizer: Unknown) -> Value:
    """With one `optimizer` and one `model` in a fragment, the first steps the second."""
    run, owner = run_of(m), optimizer.owner
    if isinstance(owner, Instance) and owner.cls.lookup(m, "named_parameters"):
        # A module's one optimizer, set by some method that was not seen, steps that module.
        owned = operands_of(m, owner.attribute(m, "parameters").call(m, Args([])))
        action = Action(m.here(), "step", "step", unrecorded=True)
        tape_of(m).write([(m.logic.both(cond, tensor.has_grad), tensor) for cond, tensor in owned], action)
        return NONE
    if optimizer not in run.optimizers:
        run.optimizers.append(optimizer)
    alone = len(run.optimizers) == 1 and len(run.networks) == 1
    return _update(m, run.networks if alone else [], Action(m.here(), "step", "step", unrecorded=True), True)


def network_behind(m: Machine, callee: Unknown) -> Unknown | None:
    if _NOT_FORWARD.match(callee.label) and callee.owner is not None:
        return None
    current: Value | None = callee
    while isinstance(current, Unknown):
        if _WEIGHTS in current.notes:
            return current
        current = current.owner
    holder = callee.owner if isinstance(callee.owner, Unknown) else callee
    if _HELD_NETWORK.match(holder.label) and isinstance(holder.owner, Instance) and not holder.sources:
        return holder
    named = _NETWORK_NAME.match(callee.label) and (isinstance(callee, Input) or callee.owner is None)
    if named and not callee.sources:
        run_of(m).networks.append(callee)
        return callee
    return None


def call_network(m: Machine, network: Unknown, sources: Operand) -> Value:
    weights = weights_of(m, network)
    made = guessed_result(m, Guess("network", network.label), [*sources, (TRUE, weights)])
    if made.node is not None:
        tape_of(m).save(made.node, [(TRUE, weights)], TRUE, "weight")
    return Likely(f"a call of `{network.label}`, which is not known", m.here(), (made,))
