"""Sequential, ModuleList and their kin, and the wrappers that run a module elsewhere."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.autograd.tensors import Action
from gradguard.interpreter.choices import Choice, boolean, either_value, present_part
from gradguard.interpreter.loops import iterate
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import ATTRIBUTE_SET, ITEM_AS_ATTRIBUTE, Class, Instance
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import MISSING, NO, NONE, YES, Args, Const, Slice, Value, constant, integer
from gradguard.libraries.python.containers import MAPPING_METHODS, SEQUENCE_METHODS
from gradguard.libraries.pytorch.modules import MODULE, members, module_method, rewrite, state_of
from gradguard.libraries.pytorch.run import run_of

# Up to this release, DistributedDataParallel's broadcast of buffers moved their versions.
LAST_WITH_COUNTED_BROADCAST = (2, 11)
_LIST_METHODS = ("__len__", "__iter__", "__setitem__", "__delitem__", "insert", "pop")


def _list_class(name: str, base: Class = MODULE) -> Class:
    own = {method: SEQUENCE_METHODS[method] for method in _LIST_METHODS}
    return Class(name, [base], own, lambda m, cls, args: cls.construct(m, args, Sequence(m, [])))


_LISTED = _list_class("_Listed")
SEQUENTIAL, MODULE_LIST, PARAMETER_LIST = (Class(n, [_LISTED]) for n in ("Sequential", "ModuleList", "ParameterList"))
MODULE_DICT, PARAMETER_DICT = (
    Class(name, [MODULE], dict(MAPPING_METHODS), lambda m, cls, args: cls.construct(m, args, Mapping(m)))
    for name in ("ModuleDict", "ParameterDict")
)


def _items(module: Instance) -> Sequence:
    assert isinstance(module.payload, Sequence)
    return module.payload


def _position(name: str) -> int | None:
    """A child that was given no name is named by its place."""
    return int(name) if name.isdecimal() and len(name) < 9 else None


@module_method("__init__", "extend", "__iadd__", cls=_LISTED)
def _extend(m: Machine, module: Instance, args: Args) -> Value:
    if given := args.get(0, "modules"):
        _items(module).extend(m, given)
    return module


@module_method("append", cls=_LISTED)
def _append(m: Machine, module: Instance, args: Args) -> Value:
    _items(module).append(m, args.at(0, "module"))
    return module


@module_method("add_module", cls=_LISTED)
def _add_module(m: Machine, module: Instance, args: Args) -> None:
    child = args.at(1, "module")
    if isinstance(name := constant(args.get(0, "name")), str):
        earlier = module.attributes.get(name)
        if earlier and any(item is earlier for item, _, _ in _items(module).entries(m)):
            module.set_attribute(m, name, child)
            return
        module.attributes[name] = child
    _items(module).append(m, child)


@module_method("__getitem__", cls=_LISTED)
def _get_item(m: Machine, module: Instance, args: Args) -> Value:
    found = _items(module).item(m, args.at(0))
    if not (isinstance(args.at(0), Slice) and isinstance(found, Sequence)):
        return found
    part = Instance(m, SEQUENTIAL if SEQUENTIAL in module.cls.mro else MODULE_LIST)
    part.payload = found
    return part


@module_method(ITEM_AS_ATTRIBUTE, cls=_LISTED)
def _numbered(m: Machine, module: Instance, args: Args) -> Value | None:
    at = _position(str(constant(args.get(0))))
    return None if at is None else _items(module).item(m, Const(at))


@module_method(ATTRIBUTE_SET, cls=_LISTED)
def _replace_child(m: Machine, module: Instance, args: Args) -> None:
    name, old, new, items = str(constant(args.get(0))), args.at(1), args.at(2), _items(module)
    if (at := _position(name)) is not None and at < len(items.items):
        items.items[at] = m.stored(new, items.items[at], module.born)
        del module.attributes[name]
    elif old is not NONE:
        items.items = [module.attributes[name] if item is old else item for item in items.items]


@module_method(ATTRIBUTE_SET, cls=MODULE_DICT)
def _replace_named(m: Machine, module: Instance, args: Args) -> None:
    if isinstance(module.payload, Mapping) and args.at(0).key() in module.payload.slots:
        module.set_item(m, args.at(0), args.at(2))
        del module.attributes[constant(args.get(0))]


@module_method(ITEM_AS_ATTRIBUTE, cls=MODULE_DICT)
@module_method(ITEM_AS_ATTRIBUTE, cls=PARAMETER_DICT)
def _named(m: Machine, module: Instance, args: Args) -> Value | None:
    return module.payload.get(m, args.at(0), NONE) if isinstance(module.payload, Mapping) else None


@module_method("add_module", cls=MODULE_DICT)
def _add_named(m: Machine, module: Instance, args: Args) -> None:
    module.set_item(m, args.at(0, "name"), args.at(1, "module"))


@module_method("__add__", cls=_LISTED)
def _joined(m: Machine, module: Instance, args: Args) -> Value:
    joined = Instance(m, SEQUENTIAL if SEQUENTIAL in module.cls.mro else MODULE_LIST)
    joined.payload = _items(module).operate(m, "add", args.at(0), False)
    return joined


@module_method("__init__", cls=SEQUENTIAL)
def _initialise_sequential(m: Machine, module: Instance, args: Args) -> None:
    first = args.get(0)
    if isinstance(first, Mapping):
        for key, child, cond in first.entries(m):
            module.attributes[str(constant(key, ""))] = either_value(m, cond, child, MISSING)
            _items(module).append(m, child, cond)
        return
    for given in args.positional:
        cond, child = present_part(m, given)
        _items(module).put(m, child, cond)
    if args.spread is not None and not getattr(args.spread, "plain", False):
        _items(module).put(m, args.spread.item(m, Const(0)))


@module_method("forward", cls=SEQUENTIAL)
def _run_in_order(m: Machine, module: Instance, args: Args) -> Value:
    value, entry, containers = args.at(0, "input"), m.path, run_of(m).containers
    children = _items(module).copy(m)
    listed = {
        option for child in children.items for option in (child, *(child.parts() if isinstance(child, Choice) else ()))
    }
    # A subclass may add layers by assigning them.
    for _, child, cond in members(m, module) if module.cls.node else ():
        if isinstance(child, Instance) and MODULE in child.cls.mro and child not in listed:
            children.put(m, child, cond)

    def run(child: Value) -> None:
        nonlocal value
        value = m.stored(child.call(m, Args([value.now(m)])), value, entry)

    containers.append(m.here())
    try:
        iterate(m, children.series(m), run)
    finally:
        containers.pop()
    return value.now(m)


DATA_PARALLEL = Class("DataParallel", [MODULE])
DISTRIBUTED = Class("DistributedDataParallel", [MODULE])


@module_method("__init__", cls=DATA_PARALLEL)
@module_method("__init__", cls=DISTRIBUTED)
def _wrap(m: Machine, wrapper: Instance, args: Args) -> None:
    wrapper.attributes.update(args.keywords, module=args.at(0, "module"))
    wrapper.open = True


@module_method("forward", cls=DATA_PARALLEL)
def _run_wrapped(m: Machine, wrapper: Instance, args: Args) -> Value:
    return wrapper.attribute(m, "module").call(m, args)


@module_method("forward", cls=DISTRIBUTED)
def _run_distributed(m: Machine, wrapper: Instance, args: Args) -> Value:
    _broadcast_buffers(m, wrapper)
    return _run_wrapped(m, wrapper, args) or NONE


def call_through_wrappers(m: Machine, choice: Choice, args: Args) -> Value | None:
    """A model that is wrapped on some paths runs once for all of them."""
    if not any(map(_is_wrapper, choice.parts())):
        return None

    def unwrapped(option: Value) -> Value:
        if not _is_wrapper(option):
            return option
        if isinstance(option, Instance) and option.cls is DISTRIBUTED:
            _broadcast_buffers(m, option)
        return option.attribute(m, "module")

    return choice.each(m, unwrapped).call(m, args)


def _is_wrapper(value: Value) -> bool:
    if not isinstance(value, Instance) or value.cls not in (DATA_PARALLEL, DISTRIBUTED):
        return False
    return "<hooked>" not in value.attributes


def _broadcast_buffers(m: Machine, wrapper: Instance) -> None:
    run = run_of(m)
    broadcasts = constant(wrapper.attributes.get("broadcast_buffers"), True)
    if broadcasts and run.version and run.version <= LAST_WITH_COUNTED_BROADCAST:
        # A forward without grad, or under `no_sync`, turns the broadcast off for the next one.
        due = wrapper.attributes.get("<due>", Const(True)).truth(m)
        action = Action(m.here(), "library", "DistributedDataParallel", builder=wrapper.site, unrecorded=True)
        rewrite(
            m, [(name, buffer, m.logic.both(cond, due)) for name, buffer, cond in state_of(m, wrapper, False)], action
        )
        syncs = wrapper.attributes.get("require_backward_grad_sync", YES).truth(m)
        wrapper.attributes["<due>"] = boolean(
            m, m.logic.select(m.path, m.logic.both(run.tape.grad_enabled, syncs), due)
        )


class _NoSync(Value):
    def __init__(self, wrapper: Instance) -> None:
        self.wrapper = wrapper

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        attributes = self.wrapper.attributes
        outer, attributes["require_backward_grad_sync"] = attributes.get("require_backward_grad_sync", YES), NO
        try:
            body(NONE)
        finally:
            attributes["require_backward_grad_sync"] = outer


module_method("no_sync", cls=DISTRIBUTED)(lambda m, wrapper, args: _NoSync(wrapper))


def join_group(m: Machine, args: Args) -> Value:
    """`init_process_group`."""
    run_of(m).processes = integer(args.get(3, "world_size"))
    return NONE
