"""backward and autograd.grad, the hooks that they run, and the `.grad` that they fill."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.autograd.backward import Step, Walk
from gradguard.autograd.ledger import Derivative, held_now
from gradguard.autograd.lineage import Lineage, links_to
from gradguard.autograd.tensors import Action, Expansion, Node, Operand, Tensor
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence, entries_of, sequence
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Native, Value, constant, is_none
from gradguard.libraries.pytorch.gradients import GRADIENT, GradientGraph, gradient_like
from gradguard.libraries.pytorch.modes import in_mode
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.shapes import Pieces
from gradguard.libraries.pytorch.tensors import TensorValue, operand_of, operands_of, tensor_method
from gradguard.libraries.shelves import do_nothing

FUNCTION = Class("Function")  # functions.py gives it `apply`
# Their backward hands on the very gradient that it was given.
_PASS_THEIR_GRADIENT = ("add", "add_", "clone")


def _losses(m: Machine, roots: Value) -> Operand:
    return operand_of(m, roots, certain=True) if isinstance(roots, Unknown) else operands_of(m, roots)


def _seeded(m: Machine, roots: Value, seeds: Value) -> list[tuple[Operand, Operand]]:
    if isinstance(roots, Sequence) and isinstance(seeds, Sequence):
        return [(_losses(m, a), operand_of(m, b)) for a, b in zip(roots.items, seeds.items, strict=False)]
    return [(_losses(m, roots), operands_of(m, seeds))]


def _walk(m: Machine, roots: Value, retain: Value, creates: Cond, inputs: Value | None, accumulate: bool) -> Walk:
    retains = creates if is_none(retain) else retain.truth(m)
    wanted = None if is_none(inputs) else operands_of(m, inputs)
    walk = Walk(tape_of(m), m.here(), retains, wanted, accumulate, creates)
    losses, tape = _losses(m, roots), tape_of(m)
    # What a hook or a custom backward differentiates is the engine's own business.
    if tape.keeps_lineage and not m.isolation:
        walk.event.losses, walk.event.tracked = tuple(links_to(losses)), tape.needs(losses)
        tape.ledger.retained.update(tensor for _, tensor in (wanted or []) if accumulate)
    walk.run(losses)
    m.milestones += 1
    return walk


@tensor_method("backward")
def backward(m: Machine, args: Args) -> Value:
    roots, creates = args.at(0, "tensors"), args.at(3, "create_graph", NO).truth(m)
    walk = _walk(m, roots, args.at(2, "retain_graph"), creates, args.get(4, "inputs"), accumulate=True)
    seeds = args.get(1, "gradient") or args.at(None, "grad_tensors")
    walk.event.is_seeded = not is_none(seeds)
    if creates:
        graph = GradientGraph(m, walk.steps, _seeded(m, roots, seeds), creates)
        for leaf in walk.leaves:
            leaf.grad = graph.gradient([(TRUE, leaf)])
    for leaf in walk.leaves:
        if isinstance(leaf, TensorValue) and (hook := (leaf.extras or {}).get("<accumulated>")):
            in_mode(m, FALSE, hook, Args([leaf]))
    return NONE


def grad(m: Machine, args: Args) -> Value:
    roots, inputs, creates = args.at(0, "outputs"), args.at(1, "inputs"), args.at(4, "create_graph", NO).truth(m)
    if isinstance(inputs, Mapping):
        listed = grad(
            m, Args([roots, Sequence(m, [it for _, it, _ in inputs.entries(m)]), *args.positional[2:]], args.keywords)
        )
        return Mapping(m, dict(zip((constant(key) for key, _, _ in inputs.entries(m)), listed.parts(), strict=False)))
    single = isinstance(inputs, TensorValue) or (isinstance(inputs, Choice) and bool(operand_of(m, inputs)))
    entries = [(inputs, TRUE, 1)] if single or isinstance(inputs, Unknown) else entries_of(m, inputs.series(m))
    listed = inputs if isinstance(inputs, Unknown) else sequence(m, entries)
    walk = _walk(m, roots, args.at(3, "retain_graph"), creates, listed, accumulate=False)
    steps: list[Step] = walk.steps if creates else []
    graph = GradientGraph(m, steps, _seeded(m, roots, args.at(2, "grad_outputs")) if creates else [], creates)
    if isinstance(inputs, Unknown):
        return Pieces(m, lambda: graph.gradient(operands_of(m, inputs)), tape_of(m).clock)
    if walk.event.losses:
        allows = args.at(6, "allow_unused", NO).truth(m) or args.at(None, "materialize_grads", NO).truth(m)
        asked = [held_now(operand_of(m, it)) if cond == TRUE else [] for it, cond, _ in entries]
        tape_of(m).ledger.derivatives.append(Derivative(walk.event, asked, bool(allows or args.spread)))
    gradients = [(graph.gradient(operand_of(m, it)), cond, weight) for it, cond, weight in entries]
    for gradient, _, _ in gradients:
        # Where a gradient that was to have a graph has none, the table may fall short.
        if walk.event.losses and (gradient.needs or not creates):
            links = [link._replace(cut=None if creates else "gradient") for link in walk.event.losses]
            gradient.lineage = Lineage(m.here(), GRADIENT, links)
    return sequence(m, gradients, "tuple")


def during_backward(m: Machine, node: Node, work: Callable[[Walk], object], before: bool = False) -> None:
    """Have the user's code run when a backward gets to the node: before its saves are checked, or after."""

    def run(walk: Walk, runs: Cond) -> None:
        def on_its_paths() -> None:
            tape_of(m).grad_enabled = walk.creates
            with m.under(runs) as path:
                if path:
                    work(walk)

        m.isolated(on_its_paths)  # what it raises says nothing of the forward pass

    node.hooks += ((before, run),)
    tape_of(m).contested = True  # only a backward shows what it writes


def incoming_gradient(m: Machine, walk: Walk, node: Node, like: Operand) -> TensorValue:
    """What the engine hands to a node. That of a sum is one number, expanded."""
    made, source = gradient_like(m, like), walk.only_source(node)
    while source is not None and (source.write or source.operation in _PASS_THEIR_GRADIENT):
        source = walk.only_source(source)
    if source is not None and source.operation == "sum":
        made.expanded = Expansion(source.site, shown=False)
    m.gap("assumed", "autograd may hand the same gradient to other operations too", [made])
    return made


@tensor_method("register_hook")
def _register_hook(m: Machine, args: Args) -> Value:
    hook, logic = args.at(1, "hook"), m.logic
    active = [m.path]

    def hooked(cond: Cond, tensor: Tensor, node: Node) -> None:
        def run(walk: Walk) -> None:
            with m.under(logic.both(cond, active[0])) as path:
                if path:
                    hook.call(m, Args([incoming_gradient(m, walk, node, [(TRUE, tensor)])]))

        during_backward(m, node, run, before=True)

    def remove(m: Machine, args: Args) -> Value:
        active[0] = logic.without(active[0], m.path)
        return NONE

    for cond, tensor in operand_of(m, args.at(0), certain=True):
        if tensor.base.node is not None:
            hooked(cond, tensor, tensor.base.node)
    return Native(do_nothing, {"remove": Native(remove)})


@tensor_method("register_post_accumulate_grad_hook")
def _after_accumulating(m: Machine, args: Args) -> Value:
    args.at(0).set_attribute(m, "<accumulated>", args.at(1, "hook"))
    return m.plain()


def clip_gradients(m: Machine, args: Args) -> Value:
    held = [(cond, tensor.grad) for cond, tensor in operands_of(m, args.get(0, "parameters")) if tensor.grad]
    tape_of(m).write(held, Action(m.here(), "library", "clip_grad", unrecorded=True))
    return m.plain()
