"""Weights that are computed from other tensors: parametrizations, and the older hooks."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.autograd.tensors import Action
from gradguard.interpreter.choices import Choice, boolean
from gradguard.interpreter.conditions import FALSE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance, Wrapped
from gradguard.interpreter.sequences import Sequence, items_of
from gradguard.interpreter.values import NONE, YES, Args, Const, Native, Value, constant
from gradguard.libraries.python.contexts import Managed
from gradguard.libraries.pytorch.containers import MODULE_DICT, MODULE_LIST
from gradguard.libraries.pytorch.modes import in_mode
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import PARAMETER, operand_of
from gradguard.libraries.shelves import Shelf
from gradguard.libraries.stub_modules import stub

PARAMETRIZE = Shelf("torch.nn.utils.parametrize")
PARAMETRIZATIONS = Shelf("torch.nn.utils.parametrizations")
PRUNE = Shelf("torch.nn.utils.prune")
_HELD = "parametrizations"


def _on_weight(work: Callable[[Machine, Instance, str, Args], object], name_at: int = 1) -> Value:
    """A function of a module and the name of its weight, which gives the module back."""

    def run(m: Machine, args: Args) -> Value:
        given = args.at(0, "module")
        name = constant(args.get(name_at, "name") or args.at(None, "tensor_name", Const("weight")))

        def on(module: Value) -> None:
            if (
                isinstance(module, Instance)
                and isinstance(name, str)
                and (name in module.attributes or _chain(m, module, name))
            ):
                work(m, module, name, args)
            else:
                m.gap("assumed", "a weight that is normalised or pruned is taken for a plain parameter")

        given.each(m, on) if isinstance(given, Choice) else on(given)
        return given

    return Native(run)


def _stubbed(function: str) -> Value:
    return _on_weight(
        lambda m, module, name, _: stub(m, "weights").attribute(m, function).call(m, Args([module, Const(name)]))
    )


def _chain(m: Machine, module: Instance, name: str) -> Instance | None:
    held = module.attributes.get(_HELD)
    chain = (
        held.payload.get(m, Const(name), NONE)
        if isinstance(held, Instance) and isinstance(held.payload, Mapping)
        else None
    )
    return chain if isinstance(chain, Instance) else None


def _originals(chain: Instance) -> list[Value]:
    return [value for name, value in chain.attributes.items() if name.startswith("original")]


def _computed(m: Machine, chain: Instance) -> Value:
    cache = run_of(m).parametrized
    if cache is not None and chain in cache:
        return cache[chain]
    values = _originals(chain)
    for parametrization in items_of(m, chain):
        values = [parametrization.call(m, Args(values))]
    if cache is not None:
        cache[chain] = values[0]
    return values[0]


def _assign(m: Machine, chain: Instance) -> Value:
    action = Action(m.here(), "library", "parametrization", unrecorded=True)
    tape_of(m).write([found for original in _originals(chain) for found in operand_of(m, original)], action)
    return NONE


def _register(m: Machine, module: Instance, name: str, parametrization: Value) -> None:
    if chain := _chain(m, module, name):
        chain.attribute(m, "append").call(m, Args([parametrization]))
        return
    original = module.attributes.pop(name)
    made = MODULE_LIST.call(m, Args([Sequence(m, [parametrization])]))
    assert isinstance(made, Instance)
    inverse = parametrization.find(m, "right_inverse") if isinstance(parametrization, Instance) else None
    parts = in_mode(m, FALSE, inverse, Args([original])) if inverse else original
    if isinstance(parts, Sequence):
        needs = original.attribute(m, "requires_grad")
        made.attributes.update(
            {f"original{n}": PARAMETER.call(m, Args([it, needs])) for n, it in enumerate(parts.items)}
        )
    else:
        made.attributes["original"] = original
    module.attributes.setdefault(_HELD, MODULE_DICT.call(m, Args([]))).set_item(m, Const(name), made)
    getter, setter = Native(lambda m, _: _computed(m, made)), Native(lambda m, _: _assign(m, made))
    cls = Class(module.cls.name, [module.cls], {name: Wrapped("property", getter, setter)})
    cls.node, cls.scope, module.cls = module.cls.node, module.cls.scope, cls


def _remove(m: Machine, module: Instance, name: str, args: Args) -> None:
    if chain := _chain(m, module, name):
        originals = _originals(chain)
        if constant(args.at(2, "leave_parametrized", YES)):
            _assign(m, chain)
        module.attributes[_HELD].delete_item(m, Const(name))
        module.attributes[name] = originals[0] if len(originals) == 1 else PARAMETER.call(m, Args([originals[-1]]))


def _built_in(cls: str) -> Value:
    def register(m: Machine, module: Instance, name: str, args: Args) -> None:
        _register(m, module, name, stub(m, "weights").attribute(m, cls).call(m, Args([])))

    return _on_weight(register)


class _Cached(Value):
    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        run = run_of(m)
        outer = run.parametrized
        run.parametrized = {} if outer is None else outer
        try:
            body(NONE)
        finally:
            run.parametrized = outer

    def call(self, m: Machine, args: Args) -> Value:
        return Managed(self, args.at(0))


@PARAMETRIZE.function("is_parametrized")
def _is_parametrized(m: Machine, args: Args) -> Value:
    module, name = args.at(0, "module"), constant(args.get(1, "tensor_name"))
    if not isinstance(module, Instance):
        return m.plain()
    return boolean(m, int(_chain(m, module, name) is not None if name else _HELD in module.attributes))


@PRUNE.function("global_unstructured")
def _prune_each(m: Machine, args: Args) -> Value:
    for pair in items_of(m, args.at(0, "parameters")):
        _stubbed("prune").call(m, Args([pair.item(m, Const(0)), pair.item(m, Const(1))]))
    return NONE


PARAMETRIZE.function("cached")(lambda m, args: _Cached())
PARAMETRIZE.members.update(
    register_parametrization=_on_weight(
        lambda m, module, name, args: _register(m, module, name, args.at(2, "parametrization"))
    ),
    remove_parametrizations=_on_weight(_remove),
)
PARAMETRIZATIONS.members.update(
    weight_norm=_built_in("WeightNorm"), spectral_norm=_built_in("SpectralNorm"), orthogonal=_built_in("Orthogonal")
)
PRUNE.add(_stubbed("prune"), "identity", "custom_from_mask", "l1_unstructured", "random_unstructured")
PRUNE.add(_stubbed("prune"), "ln_structured", "random_structured")
PRUNE.add(_stubbed("remove_pruning"), "remove")
# In `torch.nn.utils`, `weight_norm` names both a function and its module.
HOOKED: dict[str, Value] = {}
for _name in ("weight_norm", "spectral_norm"):
    _function, _remover = _stubbed(_name), _stubbed(f"remove_{_name}")
    assert isinstance(_function, Native)
    _function.members = {_name: _function, f"remove_{_name}": _remover}
    HOOKED |= _function.members
