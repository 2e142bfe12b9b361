"""Unknown networks and optimizers: objects that are known only by how they are used."""

from __future__ import annotations

from gradguard.autograd.tensors import Action, Guess, Operand
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Native, Value
from gradguard.libraries import priors
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import (
    Input,
    Likely,
    TensorValue,
    guessed_result,
    operands_of,
    parameter,
    tensors_in,
)
from gradguard.source.missing import missing_package

_WEIGHTS = "<weights>"
_ZEROES = "<zeroes gradients>"
_STEPS = "<steps>"
_RETURNS_ITSELF = frozenset(["to", "cuda", "train", "eval", "share_memory"])
_CONVERTS = frozenset(["float", "half", "double", "bfloat16", "cpu"])


def weights_of(m: Machine, network: Unknown) -> TensorValue:
    """One tensor stands for all its parameters."""
    weights = network.notes.get(_WEIGHTS)
    if not isinstance(weights, TensorValue):
        weights = network.notes[_WEIGHTS] = parameter(m, network.label)
        weights.site, weights.lost, weights.lineage = network.site or weights.site, network, None
    return weights


def network_attribute(m: Machine, value: Unknown, name: str) -> Value | None:
    if name == "parameters":
        return Native(lambda m, args: Sequence(m, [weights_of(m, value)]))
    if name == "named_parameters":
        return Native(lambda m, args: Sequence(m, [tuple_of(m, m.plain(), weights_of(m, value))]))
    # An argument that is converted is a tensor far more often than a network.
    if name in _RETURNS_ITSELF or (name in _CONVERTS and (not isinstance(value, Input) or _WEIGHTS in value.notes)):
        return Native(lambda m, args: _converted(m, value, name))
    if name == "zero_grad":
        value.notes[_ZEROES], tape_of(m).ledger.clears_unseen = value, True
        return Native(lambda m, args: NONE)
    if name == "module" and _WEIGHTS in value.notes:
        return value
    if name == "load_state_dict" and _WEIGHTS in value.notes:
        return Native(lambda m, args: _update(m, [value], Action(m.here(), "load", name, unrecorded=True), False))
    if name == "requires_grad_" and _WEIGHTS in value.notes:
        return Native(lambda m, args: weights_of(m, value).attribute(m, name).call(m, args) and value)
    if name == "step" and (_ZEROES in value.notes or priors.is_optimizer(value.label)):
        return Native(lambda m, args: _step_unknown(m, value))
    return None


def _converted(m: Machine, value: Unknown, name: str) -> Value:
    if name in ("train", "eval") and value not in run_of(m).networks:
        weights_of(m, value)
        run_of(m).networks.append(value)
    return value


def _update(m: Machine, networks: list[Unknown], action: Action, needs_grad: bool) -> Value:
    weights = [weights_of(m, network) for network in networks]
    tape_of(m).write([(tensor.has_grad if needs_grad else TRUE, tensor) for tensor in weights], action)
    return NONE


def _step_unknown(m: Machine, optimizer: Unknown) -> Value:
    """It steps one of the unknown networks that have gradients, and that no other optimizer is known to step."""
    run, owner = run_of(m), optimizer.owner
    if isinstance(owner, Instance) and owner.cls.lookup(m, "named_parameters"):
        # A module's one optimizer, set by some method that was not seen, steps that module.
        owned = operands_of(m, owner.attribute(m, "parameters").call(m, Args([])))
        action = Action(m.here(), "step", "step", unrecorded=True)
        tape_of(m).write([(m.logic.both(cond, tensor.has_grad), tensor) for cond, tensor in owned], action)
        return NONE
    m.gap("assumed", f"`{optimizer.label}` was not seen being built, so what it steps is a guess")
    taken = [other.notes.get(_STEPS) for other in run.optimizers if other is not optimizer]
    run.optimizers.append(optimizer)
    candidates = [net for net in dict.fromkeys(run.networks) if net not in taken and weights_of(m, net).has_grad]
    if isinstance(known := optimizer.notes.get(_STEPS), Unknown):
        candidates = [known]
    elif len(candidates) == 1:
        optimizer.notes[_STEPS] = candidates[0]
    action, choice = Action(m.here(), "step", "step", unrecorded=True), m.phase(optimizer)
    for network in candidates:
        with m.under(TRUE if _STEPS in optimizer.notes else choice.equals(m, network, "guess", len(candidates))):
            _update(m, [network], action, True)
    m.milestones += 1
    return NONE


def network_behind(m: Machine, callee: Unknown, given: list[Value]) -> Unknown | None:
    """The network that a call runs, going by how the callee has been used."""
    if callee.owner is not None and priors.is_housekeeping(callee.label):
        return None
    run = run_of(m)
    current: Value | None = callee
    while isinstance(current, Unknown) and _WEIGHTS not in current.notes:
        current = current.owner
    holder = callee.owner if isinstance(callee.owner, Unknown) else callee
    if not isinstance(current, Unknown) and priors.is_network(holder.label) and isinstance(holder.owner, Instance):
        return None if holder.sources else holder
    is_given = isinstance(callee, Input) and callee.owner is None and callee.site is not None
    if callee.sources or not (is_given or callee.owner is None):
        return current if isinstance(current, Unknown) else None
    # What a training loop is handed, and calls on plain data, is where its gradients come from.
    starts_graph = is_given and run.trains and not any(t.base.needs for v in given for _, t in tensors_in(m, v))
    if starts_graph or priors.is_network(callee.label):
        run.networks.append(callee)
        return callee
    return callee if current is callee or (is_given and run.trains) else None


def call_network(m: Machine, network: Unknown, sources: Operand) -> Value:
    weights = weights_of(m, network)
    guess = Guess("network", network.label, missing_package(network.reason))
    made = guessed_result(m, guess, [*sources, (TRUE, weights)])
    if made.node is not None:
        tape_of(m).save(made.node, [(TRUE, weights)], TRUE, "weight")
    return Likely(f"a call of `{network.label}`, which is not known", m.here(), (made,))
