"""The classes of torch.nn, made from the table."""

from __future__ import annotations

import ast
from functools import cache

from gradguard.autograd.tensors import Action, Hazard, Node, Saved, Write
from gradguard.interpreter.choices import Choice, boolean, either_value
from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.values import NONE, Args, Const, Native, Value, is_none
from gradguard.libraries import table
from gradguard.libraries.pytorch.aliasing import flatten
from gradguard.libraries.pytorch.calls import bind
from gradguard.libraries.pytorch.devices import device_given, device_of, is_on
from gradguard.libraries.pytorch.dtypes import dtype_given, usual_dtype
from gradguard.libraries.pytorch.modules import MODULE, descendants, is_module, module_method
from gradguard.libraries.pytorch.operations import apply, call_named
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import operand_of, parameter, source
from gradguard.libraries.stub_modules import stub

_TWO_SIDED = ("kernel_size", "stride", "padding", "dilation", "output_padding", "normalized_shape")


@cache
def layer_class(name: str) -> Class | None:
    layer = table.layer(name)
    if layer is None:
        return base_class(name) if name in _base_names() else None
    cls = Class(name, [base_class(base) for base in layer.bases])
    module_method("__init__", cls=cls)(lambda m, module, args: _initialise(m, layer, module, args))
    module_method("forward", cls=cls)(lambda m, module, args: _forward(m, layer, module, args))
    if name.startswith("Conv") and not name.startswith("ConvTranspose"):
        convolve = f"torch.nn.functional.{name.lower()}"
        module_method("_conv_forward", cls=cls)(lambda m, module, args: call_named(m, convolve, *args.positional))
    if name == "SyncBatchNorm":
        cls.members["convert_sync_batchnorm"] = Native(_synchronised)
    if "RNNBase" in layer.bases:
        module_method("flatten_parameters", cls=cls)(_flatten_parameters)
    return cls


@cache
def _base_names() -> frozenset[str]:
    return frozenset({"_BatchNorm", "_NormBase", "_ConvNd", "_InstanceNorm", "_Loss", "_WeightedLoss", "RNNBase"})


@cache
def base_class(name: str) -> Class:
    if name == "Module":
        return MODULE
    if table.layer(name):
        return layer_class(name) or MODULE
    cls = Class(name, [MODULE])
    # Subclasses of the private bases take their constructor from the nearest public layer.
    like = table.layer(
        {"_BatchNorm": "BatchNorm2d", "_NormBase": "BatchNorm2d", "_InstanceNorm": "InstanceNorm2d"}.get(name, "")
    )
    if like is not None:
        module_method("__init__", cls=cls)(lambda m, module, args: _initialise(m, like, module, args))
        module_method("forward", cls=cls)(lambda m, module, args: _forward(m, like, module, args))
    else:
        module_method("__init__", cls=cls)(lambda m, module, args: setattr(module, "open", True))
    return cls


def _initialise(m: Machine, layer: table.Layer, module: Instance, args: Args) -> None:
    settings: dict[str, Value] = {name: Const(value) for name, value in layer.constructor.defaults.items()}
    settings.update(bind(layer.constructor, args, m)[0])
    attributes = module.attributes
    attributes.update(settings)
    run_of(m).modules_built += 1
    if "padding_mode" in settings or "normalized_shape" in settings or "kernel_size" in settings:
        attributes.update({f"self.{name}": settings[name] for name in _TWO_SIDED if name in settings})
        attributes.update(
            {name: m.plain() for name in _TWO_SIDED if isinstance(settings.get(name), Const) and name != "padding"}
        )
    dtype = run_of(m).default_dtype if is_none(settings.get("dtype")) else dtype_given(m, settings["dtype"])
    device = device_given(m, settings.get("device"), run_of(m).default_device)
    for state in layer.state:
        present = TRUE
        for setting in state.needs:
            present = m.logic.both(present, settings[setting].truth(m) if setting in settings else TRUE)
        if state.name in settings:
            attributes[f"self.{state.name}"] = settings[state.name]
        if state.parameter:
            tensor = parameter(m, layer.name, rank=state.rank)
        else:
            tensor = source(m, layer.name, state.family, state.rank)
            tensor.relation = "buffer"
        tensor.dtype, tensor.device = dtype if state.family == "float" else usual_dtype(m, state.family), device
        run_of(m).as_state(tensor)
        *path, last = state.name.split(".")
        owner = module
        for name in path:
            child = owner.attributes.get(name)
            if not isinstance(child, Instance):
                child = owner.attributes[name] = Instance(m, MODULE)
                child.open = True
            owner = child
        if state.parameter or state.name not in settings:
            owner.attributes[last] = either_value(m, present, tensor, NONE)


def _forward(m: Machine, layer: table.Layer, module: Instance, args: Args) -> Value:
    if layer.name == "Flatten":
        return flatten(m, Args([args.at(0, "input"), module.attribute(m, "start_dim"), module.attribute(m, "end_dim")]))
    if "RNNBase" in layer.bases:
        run_of(m).rnn_uses[module] = m.here()
        first = args.at(0, "input")
        if isinstance(first, Choice) and any(map(_is_packed, first.parts())):
            return first.each(m, lambda option: _forward(m, layer, module, Args([option, args.at(1, "hx")])))
        if _is_packed(first):
            on_cuda = boolean(m, is_on(m, device_of(m, operand_of(m, module.attributes.get("weight_ih_l0"))), "cuda"))
            plain = Native(lambda m, inner: apply(m, layer.forward, inner, module))
            return (
                stub(m, "packing")
                .attribute(m, "run_recurrent")
                .call(m, Args([plain, first, args.at(1, "hx"), on_cuda]))
            )
    return apply(m, layer.forward, args, module)


def _synchronised(m: Machine, args: Args) -> Value:
    """`convert_sync_batchnorm`, which keeps each layer's parameters and buffers."""
    module, synchronised = args.at(0, "module"), layer_class("SyncBatchNorm")
    for option in module.parts() if isinstance(module, Choice) else [module]:
        for _, held, _ in descendants(m, option) if isinstance(option, Instance) and is_module(option) else ():
            if isinstance(held, Instance) and synchronised and base_class("_BatchNorm") in held.cls.mro:
                held.cls = synchronised
    return module


def _is_packed(value: Value) -> bool:
    return isinstance(value, Instance) and value.cls.name == "PackedSequence"


def _flatten_parameters(m: Machine, module: Instance, args: Args) -> None:
    """Reported once the same call of a function has used the RNN, and this line is in a loop or another use follows."""
    tape, earlier, here = tape_of(m), run_of(m).rnn_uses.get(module), m.here()
    weight = module.attributes.get("weight_ih_l0")
    function = here.frame.function
    if earlier is None or earlier.frame is not here.frame or function is None or not hasattr(weight, "memory"):
        return
    if (
        earlier.loop_pass is not None
        and tape.backwards
        and tape.backwards[-1].site
        and tape.backwards[-1].site.time > earlier.time
    ):
        return  # a training loop, not a recurrence
    used = earlier.node
    again = (here.loop_pass is not None and here.loop_pass.started >= here.frame.started) or any(
        isinstance(node, ast.Call) and isinstance(used, ast.Call) and ast.dump(node.func) == ast.dump(used.func)
        for node in ast.walk(function.node)
        if getattr(node, "lineno", 0) > getattr(here.node, "lineno", 0)
    )
    if again:
        tensor = parameter(m, "RNN")
        write = Write(Action(here, "library", "flatten_parameters", builder=module.site), tensor, m.path, tape.tick())
        saved = Saved(tensor, Node(earlier, 0, module.cls.name, TRUE, []), TRUE, 0, "weight")
        tape.report(Hazard("rnn-reflatten", m.path, tape.clock, None, write, saved))
