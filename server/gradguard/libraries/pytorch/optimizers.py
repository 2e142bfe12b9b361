"""Optimizers: which parameters each owns, and what a step writes."""

from __future__ import annotations

from functools import cache

from gradguard.autograd.ledger import Group, Update, held_now
from gradguard.autograd.lineage import Lineage
from gradguard.autograd.tensors import Action, Operand
from gradguard.interpreter.choices import options_of
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, entries_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Const, Value, constant, is_none
from gradguard.libraries.python.containers import DICT, collected
from gradguard.libraries.pytorch.modes import GradMode
from gradguard.libraries.pytorch.modules import clear_gradients, module_method
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import operands_of
from gradguard.libraries.shelves import do_nothing, first_argument, method, plain_result

OPTIMIZER = Class("Optimizer")
NAMES = frozenset(
    [
        "SGD",
        "Adam",
        "AdamW",
        "Adamax",
        "Adagrad",
        "Adadelta",
        "Adafactor",
        "ASGD",
        "NAdam",
        "RAdam",
        "RMSprop",
        "Rprop",
        "SparseAdam",
        "LBFGS",
        "Muon",
    ]
)
method(OPTIMIZER, "load_state_dict", "__setstate__")(do_nothing)
method(OPTIMIZER, "state_dict")(plain_result)


@module_method("__init__", cls=OPTIMIZER)
def _initialise(m: Machine, optimizer: Instance, args: Args) -> None:
    state = Mapping(m)
    state.factory = DICT
    optimizer.attributes.update(defaults=args.at(1, "defaults", Mapping(m)), state=state, param_groups=Sequence(m, []))
    optimizer.open = True
    given = args.at(0, "params")
    entries = [] if isinstance(given, Unknown) else entries_of(m, given.series(m))
    if entries and all(isinstance(option, Mapping) for item, _, _ in entries for _, option in options_of(item)):
        for group, _, _ in entries:
            _add_group(m, optimizer, Args([group]))
    else:
        _add_group(m, optimizer, Args([Mapping(m, {"params": given})]))


@module_method("add_param_group", cls=OPTIMIZER)
def _add_group(m: Machine, optimizer: Instance, args: Args) -> None:
    group = Mapping(m)
    group.merge(m, optimizer.attribute(m, "defaults"))
    group.merge(m, args.at(0))
    held = group.item(m, Const("params"))
    listed = Sequence(m, [held]) if held.type_name == "Tensor" else collected(m, held, "list")
    group.set_item(m, Const("params"), listed)
    tape = tape_of(m)
    is_empty = isinstance(listed, Sequence) and listed.exact and not listed.items
    if tape.keeps_lineage:
        given = operands_of(m, listed)
        tape.ledger.groups.append(Group(m.here(), optimizer, held_now(given), is_empty))
        for _, tensor in given:
            # What a trained tensor was copied from is only where it starts.
            if tensor.leaf and tensor.lineage and tensor.lineage.has_cut and tensor.lineage.operation != "frozen":
                tensor.lineage = Lineage(tensor.lineage.site, tensor.lineage.operation, [])
    group.rest = group.rest or m.plain()
    groups = optimizer.attribute(m, "param_groups")
    if isinstance(groups, Sequence):
        groups.put(m, group)


def _groups(m: Machine, optimizer: Instance) -> list[tuple[Value, Operand]]:
    groups = [group for group, _, _ in entries_of(m, optimizer.attribute(m, "param_groups").series(m))]
    return [
        (group, [found for found in operands_of(m, group.item(m, Const("params"))) if found[1].node])
        for group in groups
    ]


def _setting(m: Machine, group: Value, name: str) -> object:
    return constant(group.attribute(m, "get").call(m, Args([Const(name)])))


@module_method("zero_grad", cls=OPTIMIZER)
def _zero_grad(m: Machine, optimizer: Instance, args: Args) -> None:
    clear_gradients(m, [tensor for _, owned in _groups(m, optimizer) for _, tensor in owned], args)


def _update(m: Machine, optimizer: Instance, name: str) -> None:
    """A step skips the parameters that have no gradient."""
    tape = tape_of(m)
    every = int(name == "LBFGS")  # it treats a missing gradient as zero
    if not every and run_of(m).is_cautious and tape.exposures:
        every = m.phase(OPTIMIZER).fact(m, "code that is not known gave a weight its gradient", "guess")
    groups = _groups(m, optimizer)
    tape.ledger.updates.append(Update(m.here(), optimizer, [it for _, owned in groups for it in owned]))
    for group, owned in groups:
        action = Action(m.here(), "step", f"{name}.step", builder=optimizer.site, unrecorded=True)
        action.uncounted = "fused" if _setting(m, group, "fused") else None
        target = [(m.logic.both(cond, m.logic.either(every, tensor.has_grad)), tensor) for cond, tensor in owned]
        if run_of(m).is_cautious:
            held = group.item(m, Const("params"))
            lost = (it for it in (held, *held.parts()) if isinstance(it, Unknown) and not it.sources)
            run_of(m).lost_writes += ((m.here(), it) for it in lost)
        tape.write(target, action)
        if tape.digest:
            tape.digest.stepped.update(tape.digest.identity(tensor) for cond, tensor in target if cond)
    m.milestones += 1


@cache
def optimizer_class(name: str) -> Class:
    cls = Class(name, [OPTIMIZER])

    @module_method("__init__", cls=cls)
    def initialise(m: Machine, optimizer: Instance, args: Args) -> None:
        settings = Mapping(m, {key: value for key, value in args.keywords.items() if key != "params"})
        _initialise(m, optimizer, Args([args.at(0, "params"), settings]))

    @module_method("step", cls=cls)
    def step(m: Machine, optimizer: Instance, args: Args) -> Value:
        closure = args.at(0, "closure")
        losses: list[Value] = [NONE]

        def evaluate() -> None:
            if not is_none(closure):
                GradMode(m.here(), TRUE).within(m, lambda _: losses.append(closure.call(m, Args([]))))

        evaluate()
        _update(m, optimizer, name)
        settings = optimizer.attribute(m, "defaults")
        if name == "LBFGS" and (_setting(m, settings, "max_iter") != 1 or _setting(m, settings, "line_search_fn")):
            evaluate()
            _update(m, optimizer, name)
        return losses[min(1, len(losses) - 1)]

    return cls


SCALER = Class("GradScaler")
method(SCALER, "__init__", "update", "unscale_", "load_state_dict")(do_nothing)
method(SCALER, "get_scale", "state_dict", "is_enabled")(plain_result)
module_method("scale", cls=SCALER)(lambda m, scaler, args: first_argument(m, args))
module_method("step", cls=SCALER)(
    lambda m, scaler, args: args.at(0, "optimizer").attribute(m, "step").call(m, args.after(1))
)


def optimizer_named(m: Machine, name: str) -> Value | None:
    return optimizer_class(name) if name in NAMES else None
