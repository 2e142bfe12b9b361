"""Custom Functions."""

from __future__ import annotations

from dataclasses import replace

from gradguard.autograd.backward import Walk
from gradguard.autograd.lineage import Lineage, links_to
from gradguard.autograd.tensors import Action, Node, Restriction, Tensor
from gradguard.interpreter.choices import Choice, boolean, choose
from gradguard.interpreter.conditions import FALSE, TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance, Wrapped
from gradguard.interpreter.sequences import Sequence, sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import Args, Native, Value
from gradguard.libraries.pytorch.engine import FUNCTION as FUNCTION
from gradguard.libraries.pytorch.engine import during_backward, incoming_gradient
from gradguard.libraries.pytorch.modes import in_mode
from gradguard.libraries.pytorch.modules import module_method
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, fresh, operand_of, operands_of, tensors_in
from gradguard.libraries.shelves import do_nothing, method

_CONTEXT = Class("FunctionCtx")
method(_CONTEXT, "set_materialize_grads", "save_for_forward")(do_nothing)
for _name in ("save_for_backward", "mark_dirty", "mark_non_differentiable"):
    module_method(_name, cls=_CONTEXT)(
        lambda m, ctx, args, name=_name: ctx.attributes.update({f"<{name}>": tuple_of(m, *args.positional)})  # type: ignore[misc]
    )


def _apply(m: Machine, args: Args) -> Value:
    cls, args, tape = args.at(0), args.after(1), tape_of(m)
    assert isinstance(cls, Class)
    context = Instance(m, _CONTEXT)
    context.open = True
    node = tape.record(cls.name, [(n, operand_of(m, value)) for n, value in enumerate(args.positional)])
    needs = [m.logic.both(tape.needs(operand_of(m, value)), tape.grad_enabled) for value in args.positional]
    given = [link for value in args.positional for link in links_to(operand_of(m, value))]
    lineage = tape.lineage(cls.name, given) if args.spread is None else None
    if args.spread is None:
        context.attributes["needs_input_grad"] = tuple_of(m, *(boolean(m, cond) for cond in needs))
    started, forward = tape.clock, cls.attribute(m, "forward")
    if cls.lookup(m, "setup_context"):
        result = in_mode(m, FALSE, forward, args)
        in_mode(m, FALSE, cls.attribute(m, "setup_context"), Args([context, tuple_of(m, *args.positional), result]))
    else:
        result = in_mode(m, FALSE, forward, args.behind(context))
    if node is None:
        return _descended(m, _outputs(m, result, None, started, set()), started, lineage)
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
    result = _descended(m, _outputs(m, result, node, started, kept), started, lineage)
    saved = operands_of(m, context.attributes.get("<save_for_backward>"))
    for cond, tensor in saved:
        tape.save(node, [(cond, tensor)], TRUE, "input" if tensor.born <= started else "result")
    if (backward := cls.lookup(m, "backward") and cls.attribute(m, "backward")) and cls.node:
        _follow_backward(m, node, backward, context, result)
    return result


def _descended(m: Machine, result: Value, started: int, lineage: Lineage | None) -> Value:
    """Whatever `forward` does to compute them, the outputs' gradients go to the inputs."""
    for _, output in tensors_in(m, result, 2) if tape_of(m).keeps_lineage else ():
        if output.base.born > started:
            output.base.lineage = lineage
    return result


def _follow_backward(m: Machine, node: Node, backward: Value, context: Instance, result: Value) -> None:
    """It may write what the forward saved, or the gradient that it is handed."""
    outputs = result.items if isinstance(result, Sequence) else [result]

    def run(walk: Walk) -> None:
        saved = context.attributes.get("<save_for_backward>", tuple_of(m))
        context.attributes["saved_tensors"] = context.attributes["saved_variables"] = saved
        gradients = [incoming_gradient(m, walk, node, operand_of(m, output)) for output in outputs]
        for gradient in gradients if len(outputs) > 1 else ():
            gradient.expanded = None  # which output was summed is not kept
        backward.call(m, Args([context, *gradients]))

    during_backward(m, node, run)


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
