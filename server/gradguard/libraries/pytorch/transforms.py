"""Functions that differentiate a function: `torch.func`, `autograd.functional` and `gradcheck`."""

from __future__ import annotations

from gradguard.autograd.backward import Walk, reachable
from gradguard.autograd.tensors import Operand
from gradguard.interpreter.choices import Choice, either_value
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.sequences import Sequence, items_of, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Const, Native, NativeCode, Value, constant, integer, is_none
from gradguard.libraries.pytorch.gradients import GradientGraph
from gradguard.libraries.pytorch.modes import in_mode
from gradguard.libraries.pytorch.modules import descendants, is_module
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, is_likely, promote, tensors_in
from gradguard.libraries.pytorch.trees import map_tensors
from gradguard.libraries.shelves import Shelf

FUNC = Shelf("torch.func")
FUNCTIONAL = Shelf("torch.autograd.functional")


def _unfollowed(m: Machine, name: str, args: Args) -> Value:
    callee = m.unknown(f"a call of `{name}` with arguments that are not known")
    callee.label = name
    return m.libraries.unfollowed_call(m, callee, args)


def _positional(m: Machine, given: Value) -> list[Value]:
    """A tuple holds the arguments, and anything else is the only one."""
    return items_of(m, given) if isinstance(given, Sequence) and given.type_name == "tuple" else [given]


@FUNC.function("functional_call")
def functional_call(m: Machine, args: Args) -> Value:
    module, given = args.at(0, "module").now(m), args.at(1, "parameter_and_buffer_dicts").now(m)
    for place, value in enumerate((module, given)):
        if isinstance(value, Choice):
            rest = args.at(2, "args"), args.at(3, "kwargs")
            return value.each(m, lambda it: functional_call(m, Args([*((it, given), (module, it))[place], *rest])))  # noqa: B023
    state = Mapping(m)
    for part in items_of(m, given) if isinstance(given, Sequence) else [given]:
        state.merge(m, part)
    if not (isinstance(module, Instance) and is_module(module)) or state.rest is not None:
        return _unfollowed(m, "functional_call", args)
    owners = {prefix: owner for prefix, owner, _ in descendants(m, module)}
    replaced: list[tuple[Instance, str, Value]] = []
    for key, value, cond in state.entries(m):
        prefix, _, name = str(constant(key, "")).rpartition(".")
        if isinstance(owner := owners.get(prefix), Instance) and name in owner.attributes:
            replaced.append((owner, name, owner.attributes[name]))
            owner.attributes[name] = either_value(m, cond, value, owner.attributes[name])
        else:
            m.gap("escape", "`functional_call` is handed it under a name that the module is not seen to have", [value])
    named = args.at(3, "kwargs")
    keywords = {constant(key): it for key, it, _ in named.entries(m)} if isinstance(named, Mapping) else {}
    try:
        return module.call(
            m, Args([] if is_none(args.get(2, "args")) else _positional(m, args.at(2, "args")), keywords)
        )
    finally:
        for owner, name, value in replaced:
            owner.attributes[name] = value


class _Differentiated:
    """One call of a function, with some of its arguments tracked."""

    def __init__(self, m: Machine, function: Value, args: Args, places: list[int], creates: Cond) -> None:
        self.m, self.tape, self.creates = m, tape_of(m), creates
        self.own: set[object] = set()  # the nodes that only this call's gradients need
        given = [self._tracked(value) if place in places else value for place, value in enumerate(args.positional)]
        self.inputs = [given[place] for place in places if place < len(given)]
        self.result = in_mode(m, TRUE, function, Args(given, args.keywords))

    def _tracked(self, tree: Value) -> Value:
        def track(tensor: TensorValue) -> Value:
            alias, tape = self.tape.detach(tensor), self.tape
            alias.lineage = None  # the transform decides what gets a graph
            if self.creates and (node := tape.record("alias", [(0, [(TRUE, tensor)])])):
                tape.attach(alias, node)
                alias.needs = node.when = TRUE
            else:
                tape.require_grad(alias, TRUE)
                self.own.add(alias.node)
            return alias

        return map_tensors(
            self.m, promote(self.m, tree) if isinstance(tree, Unknown) and is_likely(tree) else tree, track
        )

    def _outlives(self, outputs: Operand) -> Cond:
        """Where the caller gets a graph: something outside the call needs grad."""
        nodes = reachable([tensor.base.node for _, tensor in outputs if tensor.base.node])
        return self.creates if any(not node.edges and node not in self.own for node in nodes) else FALSE

    def gradients(self, output: Value, seed: Value = NONE) -> list[Value]:
        m, roots = self.m, tensors_in(self.m, output)
        creates = self._outlives(roots)
        wanted = [found for tree in self.inputs for found in tensors_in(m, tree)]
        walk = Walk(self.tape, m.here(), TRUE, wanted, accumulate=False, creates=creates)
        walk.run(roots)
        m.milestones += 1
        graph = GradientGraph(m, walk.steps if creates else [], [(roots, tensors_in(m, seed))], creates)
        return [map_tensors(m, tree, lambda tensor: graph.gradient([(TRUE, tensor)])) for tree in self.inputs]

    def released(self, value: Value) -> Value:
        return map_tensors(self.m, value, lambda it: it if self._outlives([(TRUE, it)]) else self._detached(it))

    def _detached(self, tensor: TensorValue) -> TensorValue:
        alias = self.tape.detach(tensor)
        alias.lineage = None
        return alias

    def split(self, has_aux: bool) -> tuple[Value, list[Value]]:
        if not has_aux:
            return self.result, []
        return self.result.item(self.m, Const(0)), [self.released(self.result.item(self.m, Const(1)))]


def _one_or_all(m: Machine, values: list[Value], several: bool) -> Value:
    return tuple_of(m, *values) if several or not values else values[0]


def _transform(name: str) -> None:
    @FUNC.function(name)
    def transformed(m: Machine, settings: Args) -> Value:
        function, argnums = settings.at(0, "func"), settings.at(1, "argnums", Const(0))
        has_aux = bool(constant(settings.get(2, "has_aux")))
        places = [integer(it) for it in _positional(m, argnums)]

        def run(m: Machine, args: Args) -> Value:
            if None in places or args.spread is not None:
                return _unfollowed(m, name, args)
            tracked = [(place or 0) % max(len(args.positional), 1) for place in places]
            call = _Differentiated(m, function, args, tracked, tape_of(m).grad_enabled)
            output, aux = call.split(has_aux)
            gradient = _one_or_all(m, call.gradients(output), isinstance(argnums, Sequence))
            if name == "grad_and_value":
                return tuple_of(m, gradient, _one_or_all(m, [call.released(output), *aux], has_aux))
            return _one_or_all(m, [gradient, *aux], has_aux)

        return Native(run)


for _name in ("grad", "grad_and_value", "jacrev", "hessian"):
    _transform(_name)


@FUNC.function("vjp")
def _vjp(m: Machine, args: Args) -> Value:
    primals = Args(args.positional[1:])
    call = _Differentiated(
        m, args.at(0, "func"), primals, list(range(len(primals.positional))), tape_of(m).grad_enabled
    )
    output, aux = call.split(bool(constant(args.get(None, "has_aux"))))
    pull_back = Native(lambda m, args: tuple_of(m, *call.gradients(output, args.at(0))))
    return tuple_of(m, call.released(output), pull_back, *aux)


@FUNC.function("vmap")
def vmap(m: Machine, settings: Args) -> Value:
    """The function sees views with a dimension fewer."""

    def viewed(m: Machine, tree: Value, change: int) -> Value:
        def view(tensor: TensorValue) -> Value:
            # A result is no view to PyTorch, so one that is made without gradients may be written later.
            tape = tape_of(m)
            made = (
                tape.detach(tensor, "vmap", None) if change > 0 and not tape.grad_enabled else tape.view(tensor, "vmap")
            )
            is_plain = len(settings.values()) == 1 and tensor.rank is not None
            made.rank = max((tensor.rank or 0) + change, 0) if is_plain else None
            return made

        return map_tensors(m, tree, view)

    def run(m: Machine, args: Args) -> Value:
        inner = Args([viewed(m, value, -1) for value in args.positional], args.keywords)
        inner.spread = args.spread
        return viewed(m, settings.at(0, "func").call(m, inner), 1)

    return Native(run)


def _functional(create_at: int, gives_output: bool) -> NativeCode:
    def run(m: Machine, args: Args) -> Value:
        inputs = args.at(1, "inputs")
        given, creates = _positional(m, inputs), args.at(create_at, "create_graph", NO).truth(m)
        call = _Differentiated(m, args.at(0, "func"), Args(given), list(range(len(given))), creates)
        gradient = _one_or_all(m, call.gradients(call.result), isinstance(inputs, Sequence))
        return tuple_of(m, call.released(call.result), gradient) if gives_output else gradient

    return run


FUNCTIONAL.function("jacobian", "hessian")(_functional(2, gives_output=False))
FUNCTIONAL.function("vjp", "jvp", "vhp", "hvp")(_functional(3, gives_output=True))


def gradcheck(m: Machine, args: Args) -> Value:
    inputs = args.at(1, "inputs")
    given = items_of(m, inputs) if isinstance(inputs, Sequence) else [inputs]
    result = args.at(0, "func").call(m, Args(given))
    wanted = [found for value in given for found in tensors_in(m, value)]
    Walk(tape_of(m), m.here(), TRUE, wanted, accumulate=False).run(tensors_in(m, result))
    return m.plain()
