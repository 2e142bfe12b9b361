"""`torch.utils.checkpoint`, and the hooks that decide what a save keeps."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.autograd.backward import Walk, reachable
from gradguard.autograd.tensors import Edge, Node, Operand, Tensor
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import entries_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, YES, Args, Value, constant
from gradguard.libraries.pytorch.engine import during_backward
from gradguard.libraries.pytorch.modes import in_mode
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import METHODS, TensorValue, operand_of, tensors_in


def checkpoint(m: Machine, args: Args) -> Value:
    """Only the inputs are kept. The rest is computed again in backward, from whatever the weights are by then."""
    tape, function = tape_of(m), args.at(0, "function")
    own = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")
    passed = Args(args.positional[1:], {name: value for name, value in args.keywords.items() if name not in own})
    passed.spread = args.spread
    inputs = [(n + 1, operand_of(m, value)) for n, value in enumerate(passed.positional)]
    reentrant = constant(args.get(None, "use_reentrant"), True)
    followed = not passed.spread and not any(isinstance(value, Unknown) for value in passed.positional)
    if reentrant and followed and not any(tape.needs(operand) for _, operand in inputs if operand):
        return in_mode(m, FALSE, function, passed)  # it is a custom Function of its inputs alone
    first_save, started = len(tape.saves), tape.tick()
    result = function.call(m, passed)
    inner = tape.saves[first_save:]
    for saved in inner:
        if saved.tensor.origin().born > started:
            saved.recomputed_after = tape.clock
            saved.unchecked = None if reentrant else "checkpoint"
        elif not any(saved.tensor.memory is tensor.memory for _, operand in inputs for _, tensor in operand):
            saved.unchecked = "checkpoint"
    nodes = {
        tensor.base.node for _, tensor in tensors_in(m, result) if tensor.base.node and tensor.base.node.time > started
    }
    if followed and constant(args.at(None, "use_reentrant", YES)) is True:
        _run_inner_backward(m, list(nodes), started, [found for _, operand in inputs for found in operand])
    for last in sorted(nodes, key=lambda node: node.time) if inner else ():
        node = Node(m.here(), started, "checkpoint", last.when, [])
        last.edges.append(Edge(TRUE, node, inner[0].tensor, None))
        for position, operand in inputs:
            tape.save(node, operand, TRUE, "input", position)
        for saved in node.saved:
            saved.time = started
            tape.contested |= bool(saved.tensor.memory.writes)
    return result


def checkpoint_sequential(m: Machine, args: Args) -> Value:
    value = args.at(2, "input")
    for function, _, _ in entries_of(m, args.at(0, "functions").series(m)):
        value = function.call(m, Args([value]))
    return value


def _run_inner_backward(m: Machine, lasts: list[Node], started: int, inputs: Operand) -> None:
    """A reentrant checkpoint runs a backward of its own. That goes on into the history of whatever the function
    reads without being handed it, and frees it."""
    handed, outside = {tensor.base.node for _, tensor in inputs}, []
    for node in reachable(list(lasts), since=started):
        leaving = [edge for edge in node.edges if edge.node.time < started and edge.node.edges]
        leaving = [edge for edge in leaving if edge.node not in handed]
        node.edges = [edge for edge in node.edges if edge not in leaving]
        outside += [edge._replace(cond=m.logic.both(edge.cond, node.site.path)) for edge in leaving]
    if outside:
        once = Node(m.here(), started, "checkpoint", TRUE, [])
        for last in lasts:
            last.edges.append(Edge(TRUE, once, outside[0].tensor, None))
        during_backward(m, once, lambda walk: Walk(tape_of(m), walk.event.site or once.site, FALSE).follow(outside))


class _Packing(Value):
    """While it is on, a save keeps what `pack` gives, and no version is checked."""

    def __init__(self, pack: Value | None) -> None:
        self.pack = pack  # None: a copy is taken before anything is written

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        tape = tape_of(m)

        def kept(tensor: Tensor) -> Operand:
            if self.pack is None or not isinstance(tensor, TensorValue):
                return []
            tape.packs = None
            try:
                packed = in_mode(m, FALSE, self.pack, Args([tensor]))
            finally:
                tape.packs = kept
            return [(cond, it) for cond, it in tensors_in(m, packed) if it.memory is tensor.memory]

        outer, tape.packs = tape.packs, kept
        try:
            body(NONE)
        finally:
            tape.packs = outer


def saved_tensors_hooks(m: Machine, args: Args) -> Value:
    return _Packing(args.at(0, "pack_hook"))


def save_on_cpu(m: Machine, args: Args) -> Value:
    return _Packing(None if constant(args.at(0, "pin_memory", NO), True) else METHODS["cpu"])


def allow_mutation_on_saved_tensors(m: Machine, args: Args) -> Value:
    return _Packing(None)
