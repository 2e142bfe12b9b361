"""backward, autograd.grad, custom Functions and checkpoints."""

from __future__ import annotations

from dataclasses import replace

from gradguard.autograd.backward import run_backward
from gradguard.autograd.tensors import Action, Edge, Node, Operand, Restriction, Tensor
from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance, Wrapped
from gradguard.interpreter.sequences import Sequence, entries_of, sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Native, Value, constant, is_none
from gradguard.libraries.pytorch.modes import GradMode
from gradguard.libraries.pytorch.modules import module_method
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.shapes import Pieces
from gradguard.libraries.pytorch.tensors import TensorValue, fresh, operand_of, operands_of, tensor_method, tensors_in
from gradguard.libraries.shelves import do_nothing, method


def _run(m: Machine, roots: Value, retain: Value, create: Value, inputs: Value | None, accumulate: bool) -> Operand:
    tape = tape_of(m)
    losses = operand_of(m, roots, certain=True) if isinstance(roots, Unknown) else operands_of(m, roots)
    retains = create.truth(m) if is_none(retain) else retain.truth(m)
    wanted = None if is_none(inputs) else operands_of(m, inputs)
    for leaf in run_backward(tape, losses, m.here(), retains, wanted, accumulate):
        if accumulate and isinstance(leaf, TensorValue) and (hook := (leaf.extras or {}).get("<accumulated>")):
            _without_grad(m, hook, Args([leaf]))
    m.milestones += 1
    return losses


@tensor_method("backward")
def backward(m: Machine, args: Args) -> Value:
    retain, create = args.at(2, "retain_graph"), args.at(3, "create_graph", NO)
    _run(m, args.at(0, "tensors"), retain, create, args.get(None, "inputs"), accumulate=True)
    return NONE


@tensor_method("register_post_accumulate_grad_hook")
def _after_accumulating(m: Machine, args: Args) -> Value:
    args.at(0).set_attribute(m, "<accumulated>", args.at(1, "hook"))
    return m.plain()


def grad(m: Machine, args: Args) -> Value:
    tape, inputs, create = tape_of(m), args.at(1, "inputs"), args.at(4, "create_graph", NO)
    losses = _run(m, args.at(0, "outputs"), args.at(3, "retain_graph"), create, inputs, accumulate=False)
    # The gradient's own graph reads much of what the loss's saved, but not all.
    enabled, tape.grad_enabled = tape.grad_enabled, create.truth(m)
    node = tape.record("grad", [(0, losses)])
    tape.grad_enabled = enabled
    if node is not None:
        node.holds = node.when

    def gradient() -> Value:
        made = fresh(m, "grad", "float")
        tape.attach(made, node)
        return made

    if isinstance(inputs, Unknown):
        return Pieces(m, gradient, tape.clock)
    single = isinstance(inputs, TensorValue) or (isinstance(inputs, Choice) and bool(operand_of(m, inputs)))
    entries = [(inputs, TRUE, 1)] if single else entries_of(m, inputs.series(m))
    return sequence(m, [(gradient(), cond, weight) for _, cond, weight in entries], "tuple")


FUNCTION = Class("Function")
_CONTEXT = Class("FunctionCtx")
method(_CONTEXT, "set_materialize_grads", "save_for_forward")(do_nothing)
for _name in ("save_for_backward", "mark_dirty", "mark_non_differentiable"):
    module_method(_name, cls=_CONTEXT)(
        lambda m, ctx, args, name=_name: ctx.attributes.update({f"<{name}>": tuple_of(m, *args.positional)})  # type: ignore[misc]
    )


def _without_grad(m: Machine, function: Value, args: Args) -> Value:
    results: list[Value] = []
    GradMode(FALSE).within(m, lambda _: results.append(function.call(m, args)))
    return results[0]


def _apply(m: Machine, args: Args) -> Value:
    cls, args, tape = args.at(0), args.after(1), tape_of(m)
    assert isinstance(cls, Class)
    context = Instance(m, _CONTEXT)
    context.open = True
    node = tape.record(cls.name, [(n, operand_of(m, value)) for n, value in enumerate(args.positional)])
    started, forward = tape.clock, cls.attribute(m, "forward")
    if cls.lookup(m, "setup_context"):
        result = _without_grad(m, forward, args)
        _without_grad(m, cls.attribute(m, "setup_context"), Args([context, tuple_of(m, *args.positional), result]))
    else:
        result = _without_grad(m, forward, args.behind(context))
    if node is None:
        return _outputs(m, result, None, started, set())
    node.time = tape.tick()
    marked = {
        name: operands_of(m, context.attributes.get(f"<{name}>")) for name in ("mark_dirty", "mark_non_differentiable")
    }
    for cond, tensor in marked["mark_dirty"]:
        # It is one write, and the line to blame is the one inside, where there is one.
        inside = [write.action for write in tensor.memory.writes if write.time > started]
        action = (
            replace(inside[0], unrecorded=False, uncounted=None) if inside else Action(m.here(), "library", cls.name)
        )
        tape.write([(cond, tensor)], action, node)
    kept = {tensor for operand in marked.values() for _, tensor in operand}
    result = _outputs(m, result, node, started, kept)
    saved = operands_of(m, context.attributes.get("<save_for_backward>"))
    for cond, tensor in saved:
        tape.save(node, [(cond, tensor)], TRUE, "input" if tensor.born <= started else "result")
    return result


def _outputs(m: Machine, value: Value, node: Node | None, started: int, kept: set[Tensor]) -> Value:
    """Each output gets the Function's node. An input, or a view, comes back as a view that may not be written."""
    tape = tape_of(m)
    if isinstance(value, Choice):
        return choose(m, [(cond, _outputs(m, option.now(m), node, started, kept)) for cond, option in value.options])
    if isinstance(value, Sequence):
        entries = [(_outputs(m, v, node, started, kept), c, w) for v, c, w in value.entries(m)]
        return sequence(m, entries, "tuple" if node else value.type_name)
    if node is None:  # with grad off, an input that needs grad comes back detached
        return tape.detach(value) if isinstance(value, TensorValue) and value.base.needs else value
    if isinstance(value, Unknown) and not value.plain:
        return _outputs(m, fresh(m, node.operation), node, started, kept)
    if not isinstance(value, TensorValue) or value in kept or value.family in ("int", "bool"):
        return value
    is_view = value.born <= started or value.relation == "view" or "<inner view>" in (value.extras or ())
    output = tape.detach(value, node.operation)
    output.relation = "view" if is_view else "same"
    tape.attach(output, node)
    if is_view:
        output.restriction = Restriction("custom-function", m.here(), output)
    return output


FUNCTION.members["apply"] = Wrapped("classmethod", Native(_apply))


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
        return _without_grad(m, function, passed)  # it is a custom Function of its inputs alone
    first_save, started = len(tape.saves), tape.tick()
    result = function.call(m, passed)
    inner = tape.saves[first_save:]
    for saved in inner:
        if saved.tensor.origin().born > started:
            saved.recomputed_after = tape.clock
            saved.unchecked = not reentrant
        elif not any(saved.tensor.memory is tensor.memory for _, operand in inputs for _, tensor in operand):
            saved.unchecked = True
    nodes = {
        tensor.base.node for _, tensor in tensors_in(m, result) if tensor.base.node and tensor.base.node.time > started
    }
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
