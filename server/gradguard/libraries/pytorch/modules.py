"""nn.Module: calls and hooks, the tree of children, parameters and state."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gradguard.autograd.ledger import Clearing, Listing
from gradguard.autograd.tensors import Action, Restriction, Tensor
from gradguard.interpreter.choices import either_value, options_of
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance, Wrapped, set_named
from gradguard.interpreter.sequences import Sequence, items_of, sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import MISSING, NO, NONE, YES, Args, Const, Native, Value, constant, is_none
from gradguard.libraries import priors
from gradguard.libraries.python.reflection import get_attribute
from gradguard.libraries.pytorch.networks import weights_of
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, each_tensor, operand_of
from gradguard.libraries.shelves import do_nothing, first_argument, foreign, method, plain_result

MODULE = Class("Module", members={"training": YES})
_PERSISTENT = "<persistent>"
Named = tuple[str, Value, Cond]
ModuleCode = Callable[[Machine, Instance, Args], Value | None]


def is_module(value: Value) -> bool:
    return isinstance(value, Instance) and MODULE in value.cls.mro


def module_method(*names: str, cls: Class = MODULE) -> Callable[[ModuleCode], ModuleCode]:
    def register(code: ModuleCode) -> ModuleCode:
        @method(cls, *names)
        def run(m: Machine, args: Args) -> Value:
            module = args.at(0).now(m)
            if not isinstance(module, Instance):
                return m.unknown("a module that is not known")
            return code(m, module, args.after(1)) or NONE

        return code

    return register


def members(m: Machine, module: Instance) -> Iterator[Named]:
    """What a module holds directly, each with the condition under which it does."""
    held: list[Named] = [
        (name, value, TRUE) for name, value in module.attributes.items() if not isinstance(value, Const)
    ]
    if isinstance(module.payload, Sequence):
        held += [(str(n), value, cond) for n, (value, cond, _) in enumerate(module.payload.entries(m))]
    elif isinstance(module.payload, Mapping):
        held += [(str(constant(key, "")), value, cond) for key, value, cond in module.payload.entries(m)]
    for name, value, outer in held:
        for cond, option in options_of(value.now(m)):
            yield name, option.now(m), m.logic.both(outer, cond)


def descendants(m: Machine, module: Instance, prefix: str = "", cond: Cond = TRUE) -> list[Named]:
    found: dict[Value, Named] = {}

    def visit(name: str, value: Value, cond: Cond) -> None:
        if value not in found and isinstance(value, Instance) and MODULE in value.cls.mro:
            m.tick()
            found[value] = (name, value, cond)
            for inner, child, present in members(m, value):
                visit(f"{name}.{inner}" if name else inner, child, m.logic.both(cond, present))

    visit(prefix, module, cond)
    return list(found.values())


def state_of(m: Machine, module: Instance, parameters: bool, recurse: bool = True) -> list[Named]:
    found: dict[Value, Named] = {}
    for prefix, owner, outer in descendants(m, module) if recurse else [("", module, TRUE)]:
        assert isinstance(owner, Instance)
        for name, value, cond in members(m, owner):
            if parameters and isinstance(value, Unknown) and not value.plain and not value.sources:
                value = weights_of(m, value)
            if isinstance(value, TensorValue) and is_state(value) and value.is_parameter == parameters:
                found.setdefault(value, (f"{prefix}.{name}" if prefix else name, value, m.logic.both(outer, cond)))
    return list(found.values())


def _listing(name: str, gather: Callable[[Machine, Instance, Args], list[Named]]) -> None:
    def listed(m: Machine, module: Instance, args: Args, named: bool) -> Value:
        found, tape = gather(m, module, args), tape_of(m)
        if tape.keeps_lineage and (named or name == "parameters"):
            leaves = frozenset(it for _, it, _ in found if isinstance(it, TensorValue) and it.is_parameter)
            is_approximate = named and any(_stands_for_several(it) for _, it, _ in descendants(m, module))
            tape.ledger.listings.append(Listing(m.here(), module, leaves, is_approximate))
        return sequence(m, [(tuple_of(m, Const(key), it) if named else it, cond, 1) for key, it, cond in found])

    module_method(name)(lambda m, module, args: listed(m, module, args, False))
    module_method(f"named_{name}")(lambda m, module, args: listed(m, module, args, True))


def _stands_for_several(layer: Value) -> bool:
    """It was built in a pass that stands for many, or it is a stack of which only the first layer is kept."""
    assert isinstance(layer, Instance)
    current = layer.site.loop_pass
    while current is not None and current.weight == 1:
        current = current.outer
    is_stack = layer.cls.node is None and any(name.endswith("_layers") for name in layer.attributes)
    return current is not None or is_stack


_listing("modules", lambda m, module, args: descendants(m, module))
_listing("children", lambda m, module, args: [named for named in members(m, module) if is_module(named[1])])
_listing("parameters", lambda m, module, args: state_of(m, module, True, constant(args.get(None, "recurse"), True)))
_listing("buffers", lambda m, module, args: state_of(m, module, False, constant(args.get(None, "recurse"), True)))
method(MODULE, "__init__", "reset_parameters", "compile", "register_backward_hook")(do_nothing)
method(MODULE, "share_memory")(first_argument)
method(MODULE, "extra_repr", "_get_name", "register_load_state_dict_post_hook", "_register_load_state_dict_pre_hook")(
    plain_result
)


def _hooks(m: Machine, module: Instance, kind: str) -> list[Value]:
    hooks = module.attributes.get(f"<{kind}>")
    return items_of(m, hooks) if hooks else []


class _WithoutKeywords(Native):
    """A hook that was not registered `with_kwargs`, and so is not handed them."""

    __slots__ = ()


def _without_keywords(hook: Value) -> Value:
    return _WithoutKeywords(lambda m, args: hook.call(m, Args([*args.positional[:2], *args.positional[3:]])))


def _hook_register(kind: str) -> None:
    @module_method(f"register_{kind}")
    def register(m: Machine, module: Instance, args: Args) -> Value:
        hooks, hook = module.attributes.setdefault(f"<{kind}>", Sequence(m, [])), args.at(0, "hook")
        assert isinstance(hooks, Sequence)
        if kind.startswith("forward") and not constant(args.get(None, "with_kwargs")):
            hook = _without_keywords(hook)
        hooks.attribute(m, "insert").call(m, Args([Const(0), hook])) if constant(
            args.get(None, "prepend")
        ) else hooks.put(m, hook)
        module.attributes["<hooked>"] = YES
        remove = Native(lambda m, _: hooks.attribute(m, "remove").call(m, Args([hook])))
        return Native(do_nothing, {"remove": remove})


for _kind in ("forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"):
    _hook_register(_kind)


def _hooked(m: Machine, value: Value) -> Value:
    """A full backward hook passes a module's inputs and outputs through a custom Function."""
    if isinstance(value, Sequence) and value.type_name == "tuple":
        return tuple_of(m, *(_hooked(m, item) for item in value.items))
    tape = tape_of(m)

    def wrapped(tensor: TensorValue) -> Value:
        if not m.logic.both(tensor.base.needs, tape.grad_enabled):
            return tensor
        view = tape.view(tensor, "backward hook")
        view.restriction = Restriction("backward-hook", view.site, view)
        return view

    return (
        each_tensor(m, operand, wrapped)
        if not isinstance(value, Unknown) and (operand := operand_of(m, value))
        else value
    )


@module_method("__call__")
def _call(m: Machine, module: Instance, args: Args) -> Value:
    run = run_of(m)
    if module.cls.node is not None:
        run.called[module.cls] = run.called.get(module.cls, False) or bool(run.tape.grad_enabled)
    if "<hooked>" not in module.attributes:
        return module.attribute(m, "forward").call(m, args)
    for hook in _hooks(m, module, "forward_pre_hook"):
        named: Value = Mapping(m, args.keywords)
        changed = hook.call(m, Args([module, tuple_of(m, *args.positional), named]))
        if not is_none(changed) and not isinstance(changed, Unknown):
            if not isinstance(hook, _WithoutKeywords):
                changed, named = changed.item(m, Const(0)), changed.item(m, Const(1))
            keywords = (
                {constant(k): it for k, it, _ in named.entries(m)} if isinstance(named, Mapping) else args.keywords
            )
            args = Args(list(changed.items) if isinstance(changed, Sequence) else [changed], keywords)
    wraps = _hooks(m, module, "full_backward_hook") + _hooks(m, module, "full_backward_pre_hook")
    if wraps:
        args = Args([_hooked(m, value) for value in args.positional], args.keywords)
    result = module.attribute(m, "forward").call(m, args)
    for hook in _hooks(m, module, "forward_hook"):
        changed = hook.call(m, Args([module, tuple_of(m, *args.positional), Mapping(m, args.keywords), result]))
        result = result if is_none(changed) else changed
    return _hooked(m, result) if wraps else result


@module_method("add_module", "register_module", "register_parameter")
def _add(m: Machine, module: Instance, args: Args) -> None:
    set_named(m, module, args.at(0, "name"), args.get(1, "module") or args.at(1, "param"))


@module_method("register_buffer")
def _register_buffer(m: Machine, module: Instance, args: Args) -> None:
    set_named(m, module, args.at(0, "name"), as_buffer(m, args.after(1)))


def as_buffer(m: Machine, args: Args) -> Value:
    value = args.get(0, "tensor") or args.at(0, "data")
    for _, tensor in operand_of(m, value, certain=True, differentiable=False):
        if not tensor.base.needs and isinstance(tensor, TensorValue):
            run_of(m).as_state(tensor)
            tensor.relation = "buffer" if tensor.parent is None else tensor.relation
            tensor.set_attribute(m, _PERSISTENT, args.at(1, "persistent", YES))
    return value.now(m)


def is_state(tensor: TensorValue) -> bool:
    """A parameter or a buffer."""
    return tensor.is_parameter or tensor.relation == "buffer" or _PERSISTENT in (tensor.extras or ())


@module_method("get_submodule", "get_parameter", "get_buffer")
def _get_by_path(m: Machine, module: Instance, args: Args) -> Value:
    path = constant(args.get(0))
    found: Value = module if isinstance(path, str) else m.unknown("a module chosen by an unknown name")
    for name in filter(None, path.split(".")) if isinstance(path, str) else ():
        found = found.item(m, Const(int(name))) if name.isdecimal() else get_attribute(m, Args([found, Const(name)]))
    return found


def _on_paths(m: Machine, named: list[Named], act: Callable[[Value], object]) -> None:
    for _, value, cond in named:
        with m.under(cond) as path:
            if path:
                act(value)


@module_method("train")
def _train(m: Machine, module: Instance, args: Args) -> Value:
    mode = args.at(0, "mode", YES)
    for _, held, _ in descendants(m, module):
        assert isinstance(held, Instance)
        held.attributes["training"] = m.stored(mode, held.attribute(m, "training"), held.born)
    for _, held, _ in descendants(m, module)[1:]:
        own = held.cls.lookup(m, "train") if isinstance(held, Instance) else None
        if isinstance(own, Function) and [parameter.arg for parameter, _ in own.parameters()[1:]] == ["mode"]:
            own.call(m, Args([held, mode]))  # it may keep its children frozen
    return module


module_method("eval")(lambda m, module, args: module.attribute(m, "train").call(m, Args([NO])) and module)


@module_method("apply")
def _apply(m: Machine, module: Instance, args: Args) -> Value:
    # Layers of one class are set up alike, so one of each shows what the function does.
    samples: dict[Class, Named] = {}
    changes_state = not priors.is_initialiser(getattr(getattr(args.at(0), "function", args.at(0)), "name", ""))
    found = descendants(m, module)[::-1]
    for named in found:
        assert isinstance(named[1], Instance)
        samples.setdefault(named[1].cls, named)
    _on_paths(m, found if changes_state else list(samples.values()), lambda child: args.at(0).call(m, Args([child])))
    return module


@module_method("requires_grad_")
def _requires_grad(m: Machine, module: Instance, args: Args) -> Value:
    for _, tensor, _ in state_of(m, module, True):
        tensor.set_attribute(m, "requires_grad", args.at(0, "requires_grad", YES))
    return module


def clear_gradients(m: Machine, tensors: list[Tensor], args: Args) -> None:
    tape_of(m).ledger.clearings.append(Clearing(m.here(), frozenset(tensors)))
    if constant(args.get(0, "set_to_none"), True):
        for tensor in tensors:
            tensor.has_grad, tensor.grad = m.logic.without(tensor.has_grad, m.path) if tensor.has_grad else FALSE, None
    else:
        held = [(tensor.has_grad, tensor.grad) for tensor in tensors if tensor.grad]
        tape_of(m).write(held, Action(m.here(), "library", "zero_grad", unrecorded=True))
        for _, gradient in held:
            gradient.needs = m.logic.without(gradient.needs, m.path)  # it is detached too


@module_method("zero_grad")
def _zero_grad(m: Machine, module: Instance, args: Args) -> None:
    clear_gradients(m, [tensor for _, tensor, _ in state_of(m, module, True) if isinstance(tensor, Tensor)], args)


def _all_state(m: Machine, module: Instance) -> list[Named]:
    """What the state dict holds."""
    return state_of(m, module, True) + [
        (name, buffer, m.logic.both(cond, (getattr(buffer, "extras", None) or {}).get(_PERSISTENT, YES).truth(m)))
        for name, buffer, cond in state_of(m, module, False)
    ]


@module_method("state_dict")
def _state_dict(m: Machine, module: Instance, args: Args) -> Value:
    tape = tape_of(m)
    state = [(n, t, c) for n, t, c in _all_state(m, module) if isinstance(t, TensorValue)]
    return Mapping(m, {name: either_value(m, cond, tape.detach(tensor), MISSING) for name, tensor, cond in state})


def rewrite(m: Machine, state: list[Named], action: Action) -> None:
    tape_of(m).write([(cond, tensor) for _, tensor, cond in state if isinstance(tensor, Tensor)], action)


@module_method("load_state_dict")
def _load_state_dict(m: Machine, module: Instance, args: Args) -> Value:
    if not constant(args.get(2, "assign")):
        rewrite(m, _all_state(m, module), Action(m.here(), "load", "load_state_dict", unrecorded=True))
    return foreign()


def _held(gather: Callable[[Machine, Instance], list[Named]]) -> Value:
    def read(m: Machine, args: Args) -> Value:
        module = args.at(0)
        named = gather(m, module) if isinstance(module, Instance) else []
        return Mapping(m, {name: either_value(m, cond, value, MISSING) for name, value, cond in named})

    return Wrapped("property", Native(read))


MODULE.members.update(
    _modules=_held(lambda m, module: [named for named in members(m, module) if is_module(named[1])]),
    _parameters=_held(lambda m, module: state_of(m, module, True, recurse=False)),
    _buffers=_held(lambda m, module: state_of(m, module, False, recurse=False)),
)
