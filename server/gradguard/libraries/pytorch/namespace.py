"""The `torch` package, as code reaches it by name."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import items_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, YES, Args, Const, Native, Value, is_none
from gradguard.libraries.python.containers import collected
from gradguard.libraries.python.contexts import Transparent
from gradguard.libraries.pytorch import (
    aliasing,
    autocast,
    checkpoints,
    containers,
    derived,
    engine,
    factories,
    functions,
    modes,
    transforms,
    trees,
)
from gradguard.libraries.pytorch.collectives import COLLECTIVES
from gradguard.libraries.pytorch.conversions import MEMORY_FORMATS, TYPED
from gradguard.libraries.pytorch.data import DATA
from gradguard.libraries.pytorch.devices import DEVICE, has_gpu
from gradguard.libraries.pytorch.dtypes import DTYPES, dtype_value
from gradguard.libraries.pytorch.layers import layer_class
from gradguard.libraries.pytorch.methods import is_floating_point
from gradguard.libraries.pytorch.modules import MODULE, as_buffer
from gradguard.libraries.pytorch.operations import native
from gradguard.libraries.pytorch.optimizers import OPTIMIZER, SCALER, optimizer_named
from gradguard.libraries.pytorch.outside import operator_named, unmodelled
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import (
    METHODS,
    PARAMETER,
    TENSOR,
    TensorValue,
    each_tensor,
    operand_of,
    parameter,
)
from gradguard.libraries.shelves import Shelf, as_decorator, do_nothing, first_argument, foreign, plain_result
from gradguard.libraries.stub_modules import stub

Fallback = Callable[[Machine, str], Value | None]


def _operations(prefix: str) -> Fallback:
    return lambda m, name: native(f"{prefix}.{name}")


def _harmless(m: Machine, name: str) -> Value:
    return foreign(name)


def _top_level(m: Machine, name: str) -> Value | None:
    if name == "distributions":
        return stub(m, "distributions")
    settings = name.startswith(("set_", "get_", "use_", "are_", "is_", "_assert", "_check")) or name.endswith(
        ("seed", "__")
    )
    return native(f"torch.{name}") or (foreign(name) if settings else None)


TORCH = Shelf("torch", _top_level)
TORCH.members.update(DTYPES, Tensor=TENSOR, torch=TORCH, inf=Const(float("inf")), pi=Const(3.141592653589793))
TORCH.add(Class("Size", factory=lambda m, cls, args: collected(m, args.get(0), "tuple")), "Size")
for _name in (
    "strided",
    "sparse_coo",
    "sparse_csr",
    "sparse_csc",
    "sparse_bsr",
    "sparse_bsc",
    "jagged",
    *MEMORY_FORMATS,
):
    TORCH.add(Const(_name), _name)
TORCH.add(Class("dtype"), "dtype")
TORCH.add(DEVICE, "device")
TORCH.function("finfo", "iinfo", "Generator", "save")(lambda m, args: foreign())
TORCH.function("get_default_dtype")(lambda m, args: dtype_value(m, run_of(m).default_dtype, "float"))
TORCH.function("is_tensor")(lambda m, args: boolean(m, args.at(0).instance_of(m, TENSOR)))
TORCH.function("is_floating_point")(is_floating_point)
TORCH.function("is_grad_enabled")(lambda m, args: boolean(m, tape_of(m).grad_enabled))
TORCH.function("is_inference_mode_enabled")(lambda m, args: boolean(m, tape_of(m).inference_mode))
TORCH.function("is_autocast_enabled")(autocast.is_enabled)
TORCH.function("get_autocast_dtype", "get_autocast_gpu_dtype")(autocast.lower_dtype)
TORCH.function("tensor")(factories.tensor)
TORCH.function("from_numpy")(aliasing.from_numpy)
TORCH.function("compile")(lambda m, args: args.get(0, "model") or Native(first_argument))
TORCH.members.update({name: METHODS[name] for name in ("reshape", "flatten", "ravel", "detach", "detach_")})
# An unknown `torch.sparse` would be taken for a tensor as soon as its `mm` is called.
for _name in ("linalg", "fft", "special", "masked", "sparse", "nested"):
    TORCH.child(_name, _operations(f"torch.{_name}"))
for _name in ("backends", "random", "profiler", "mps", "xpu", "version", "testing", "__config__"):
    TORCH.child(_name, _harmless)
TENSOR.factory = factories.legacy_tensor

_MODES = {
    name: Native(getattr(modes, name)) for name in ("no_grad", "enable_grad", "inference_mode", "set_grad_enabled")
}
_TRANSPARENT = Native(lambda m, args: Transparent())
_AMP = {
    "autocast": Native(autocast.autocast),
    "GradScaler": SCALER,
    "custom_fwd": Native(as_decorator),
    "custom_bwd": Native(as_decorator),
}
TORCH.members.update(_MODES | _AMP)
TORCH.child("amp", _harmless).members.update(_AMP)
CUDA = TORCH.child("cuda", unmodelled)
CUDA.child("amp", _harmless).members.update(_AMP, autocast=autocast.autocast_on("cuda"))
TORCH.child("cpu", _harmless).child("amp", _harmless).members.update(_AMP, autocast=autocast.autocast_on("cpu"))
CUDA.function("is_available")(has_gpu)
for _prefix in TYPED:
    for _shelf in (TORCH, CUDA):
        _shelf.add(factories.typed_class(f"{_shelf.name}.{_prefix}Tensor"), f"{_prefix}Tensor")
for _name in ("set_default_dtype", "set_default_device", "set_default_tensor_type", "as_tensor"):
    TORCH.function(_name)(getattr(factories, _name))
TORCH.function("asarray")(factories.as_tensor)


# Code is analysed as it runs eagerly, not while it is traced, scripted or exported.
for _name in ("jit", "onnx", "compiler", "_dynamo", "fx", "overrides", "_C", "export", "library"):
    _shelf = TORCH.child(
        _name,
        lambda m, name: (
            Native(lambda m, args: NO) if name.startswith(("is_", "_get_tracing", "has_torch")) else unmodelled(m, name)
        ),
    )
    _shelf.function("script", "trace", "ignore", "unused", "export", "disable", "wrap", "allow_in_graph", "interface")(
        as_decorator
    )
    _shelf.function("annotate")(lambda m, args: args.at(1))
    _shelf.members.update(ScriptModule=MODULE, script_method=Native(first_argument))

AUTOGRAD = TORCH.child("autograd")
AUTOGRAD.members.update(_MODES, Function=functions.FUNCTION, backward=METHODS["backward"], grad=Native(engine.grad))
AUTOGRAD.add(_TRANSPARENT, "detect_anomaly", "set_detect_anomaly")
AUTOGRAD.add(transforms.FUNCTIONAL, "functional")
AUTOGRAD.function("gradcheck", "gradgradcheck")(transforms.gradcheck)
AUTOGRAD.child("graph").members.update(
    {
        name: Native(getattr(checkpoints, name))
        for name in ("saved_tensors_hooks", "save_on_cpu", "allow_mutation_on_saved_tensors")
    }
)
TORCH.add(transforms.FUNC, "func")
TORCH.function("vmap")(transforms.vmap)
TORCH.child("ops").child("aten", operator_named)
AUTOGRAD.child("profiler", _harmless)
AUTOGRAD.child("grad_mode").members.update(_MODES)
AUTOGRAD.child("function").members.update(Function=functions.FUNCTION, once_differentiable=Native(first_argument))


def _leaf_over(m: Machine, data: Value, needs: Value, is_parameter: bool) -> Value:
    """A new leaf over the same memory."""
    tape, wanted = tape_of(m), needs.truth(m)

    def over(tensor: TensorValue) -> Value:
        leaf = tape.detach(tensor, "Parameter" if is_parameter else "Variable", "leaf")
        if is_parameter:
            leaf.parent, leaf.relation, leaf.is_parameter, leaf.uncounted, leaf.family = (
                None,
                "parameter",
                True,
                None,
                "float",
            )
            run_of(m).as_state(leaf)
        tape.require_grad(leaf, wanted)
        return leaf

    operand = [] if isinstance(data, Unknown) else operand_of(m, data)
    return each_tensor(m, operand, over) if operand else parameter(m, "Parameter", wanted)


PARAMETER.factory = lambda m, cls, args: _leaf_over(m, args.at(0, "data"), args.at(1, "requires_grad", YES), True)


def _variable(m: Machine, cls: Class, args: Args) -> Value:
    data, needs = args.at(0), args.at(1, "requires_grad", NO)
    return _leaf_over(m, data, needs, False) if operand_of(m, data, certain=True) else data


AUTOGRAD.add(Class("Variable", factory=_variable), "Variable")

NN = TORCH.child("nn", lambda m, name: layer_class(name))
NN.members.update(
    Module=MODULE, Parameter=PARAMETER, Sequential=containers.SEQUENTIAL, ModuleList=containers.MODULE_LIST
)
NN.members.update(ModuleDict=containers.MODULE_DICT, ParameterDict=containers.PARAMETER_DICT)
NN.members.update(ParameterList=containers.PARAMETER_LIST, DataParallel=containers.DATA_PARALLEL)
NN.members.update(DistributedDataParallel=containers.DISTRIBUTED, Buffer=Native(as_buffer))
NN.add(
    NN, "modules", "parameter", "parallel", "module", "container", "batchnorm", "conv", "linear", "loss", "activation"
)
NN.add(NN, "normalization", "instancenorm", "pooling", "dropout", "rnn", "transformer", "sparse", "distributed")
NN.child("functional", _operations("torch.nn.functional"))
NN.child("init", lambda m, name: native(f"torch.nn.init.{name}") or unmodelled(m, name))
NN.child("attention", unmodelled)

NN_UTILS = NN.child("utils", lambda m, name: native(f"torch.nn.utils.{name}"))
NN_UTILS.add(NN_UTILS, "clip_grad", "stateless")
NN_UTILS.function("clip_grad_norm_", "clip_grad_value_", "clip_grad_norm")(engine.clip_gradients)
NN_UTILS.function("functional_call")(transforms.functional_call)
NN_UTILS.members.update(derived.HOOKED, parametrize=derived.PARAMETRIZE, prune=derived.PRUNE)
NN_UTILS.add(derived.PARAMETRIZATIONS, "parametrizations")
NN_UTILS.child("rnn", lambda m, name: native(f"torch.nn.utils.rnn.{name}") or stub(m, "packing").attribute(m, name))
NN_UTILS.function("_pair", "_single", "_triple")(plain_result)


@NN_UTILS.function("vector_to_parameters")
def _vector_to_parameters(m: Machine, args: Args) -> Value:
    for tensor in items_of(m, args.at(1, "parameters")):
        tensor.set_attribute(m, "data", m.plain())
    return NONE


OPTIM = TORCH.child("optim", optimizer_named)
OPTIM.members.update(Optimizer=OPTIMIZER, required=NONE)
OPTIM.add(OPTIM, "optimizer", "adam", "adamw", "sgd", "rmsprop")
OPTIM.child("lr_scheduler", _harmless)
OPTIM.child(
    "swa_utils", lambda m, name: stub(m, "weights").attribute(m, name) if name == "AveragedModel" else foreign(name)
)

UTILS = TORCH.child("utils")
UTILS.add(DATA, "data")
UTILS.child("tensorboard", _harmless)
UTILS.child("_pytree").function("tree_map_only")(trees.tree_map_only)
UTILS.child("checkpoint").members.update(
    checkpoint=Native(checkpoints.checkpoint), checkpoint_sequential=Native(checkpoints.checkpoint_sequential)
)


MULTIPROCESSING = TORCH.child("multiprocessing", _harmless)


@MULTIPROCESSING.function("spawn")
def _spawn(m: Machine, args: Args) -> Value:
    extra = args.at(1, "args")
    return args.at(0, "fn").call(m, Args([m.plain(), *([] if is_none(extra) else items_of(m, extra))]))


@MULTIPROCESSING.function("Process")
def _process(m: Machine, args: Args) -> Value:
    extra = args.at(3, "args")
    start = Native(lambda m, _: args.at(1, "target").call(m, Args([] if is_none(extra) else items_of(m, extra))))
    return Native(do_nothing, {"start": start, "join": Native(do_nothing)})


TORCH.child("distributed", unmodelled).members.update(COLLECTIVES, init_process_group=Native(containers.join_group))
