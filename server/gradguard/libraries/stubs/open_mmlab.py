"""mmengine's registries, base classes and runner, and those of mmcv 1, which came before them."""

import importlib
from contextlib import nullcontext

import _gradguard
import torch
from torch import nn
from torch.utils.data import DataLoader

__all__ = [
    "DATASETS", "DATA_SAMPLERS", "EVALUATOR", "FUNCTIONS", "HOOKS", "INFERENCERS", "LOG_PROCESSORS", "LOOPS", "METRICS",
    "MODELS", "MODEL_WRAPPERS", "OPTIMIZERS", "OPTIM_WRAPPERS", "OPTIM_WRAPPER_CONSTRUCTORS", "PARAM_SCHEDULERS",
    "RUNNERS", "RUNNER_CONSTRUCTORS", "TASK_UTILS", "TRANSFORMS", "VISBACKENDS", "VISUALIZERS", "WEIGHT_INITIALIZERS",
    "AmpOptimWrapper", "BaseModel", "BaseModule", "EpochBasedRunner", "FlexibleRunner", "IterBasedRunner",
    "MMDataParallel", "MMDistributedDataParallel", "MMLogger", "ModuleDict", "ModuleList", "OptimWrapper", "Registry",
    "Runner", "Sequential", "auto_fp16", "build_from_cfg", "build_model_from_cfg", "build_optimizer", "build_runner",
    "force_fp32", "print_log",
]  # fmt: skip

print_log = MMLogger = _gradguard.plain()


def _nothing(*args, **kwargs) -> None:
    pass


# What mmcv registers of torch's own layers.
_BRICKS = {
    "Conv": "Conv2d", "BN": "BatchNorm2d", "BN1d": "BatchNorm1d", "BN2d": "BatchNorm2d", "BN3d": "BatchNorm3d",
    "SyncBN": "SyncBatchNorm", "GN": "GroupNorm", "LN": "LayerNorm", "IN": "InstanceNorm2d", "IN1d": "InstanceNorm1d",
    "IN2d": "InstanceNorm2d", "IN3d": "InstanceNorm3d", "zero": "ZeroPad2d", "reflect": "ReflectionPad2d",
    "replicate": "ReplicationPad2d", "nearest": "Upsample", "bilinear": "Upsample",
} | {
    name: name
    for name in "Conv1d Conv2d Conv3d ReLU LeakyReLU PReLU RReLU ReLU6 ELU Sigmoid Tanh SiLU GELU".split()  # noqa: SIM905
}  # fmt: skip


def build_from_cfg(cfg, registry, default_args=None):
    arguments = {**(default_args or {}), **cfg}
    arguments.pop("_scope_", None)
    kind = arguments.pop("type")
    if isinstance(kind, str):
        kind = registry.get(kind) or _gradguard.unknown(registry.name, "a type that was not seen being registered")
    return kind(**arguments)


def build_model_from_cfg(cfg, registry, default_args=None):
    if isinstance(cfg, list):
        return Sequential(*[build_from_cfg(part, registry, default_args) for part in cfg])
    return build_from_cfg(cfg, registry, default_args)


class Registry:
    """A registry shares its parent's table, so that no scope has to be worked out."""

    def __init__(self, name, build_func=None, parent=None, scope=None, locations=()):
        self.name, self.scope = name, scope
        self.module_dict = self._module_dict = {} if parent is None else parent.module_dict
        self.build_func = build_func or (build_from_cfg if parent is None else parent.build_func)
        self._locations = [] if parent is None else parent._locations
        for location in locations:
            self._locations.insert(0, location)

    def register_module(self, name=None, force=False, module=None):
        def register(module):
            for key in [module.__name__] if name is None else [name] if isinstance(name, str) else name:
                self.module_dict[key] = module
            return module

        if isinstance(name, type):  # mmcv 1 allowed it without the call
            name, module = None, name
        return register if module is None else register(module)

    def get(self, key):
        name = key.rpartition(".")[2]
        if name in _BRICKS and name not in self.module_dict:
            return getattr(nn, _BRICKS[name])
        if name in self.module_dict:
            return self.module_dict[name]
        packages = [importlib.import_module(location) for location in self._locations]
        if name in self.module_dict:
            return self.module_dict[name]
        # An installed package's registrations are not run, but it exports what it registers.
        for package in packages:
            if _gradguard.exports(package, name):
                return getattr(package, name)
        return None if name == key else _gradguard.locate(key)

    def __contains__(self, key):
        return self.get(key) is not None

    def build(self, cfg, *args, **kwargs):
        return self.build_func(cfg, *args, **kwargs, registry=self)

    def switch_scope_and_registry(self, scope):
        return _Entered(self)


class _Entered:
    def __init__(self, value):
        self.value = value

    def __enter__(self):
        return self.value

    __exit__ = _nothing


MODELS = Registry("model", build_model_from_cfg, locations=["mmcv.cnn.bricks", "mmcv.cnn.bricks.transformer"])
DATASETS = Registry("dataset")
RUNNERS = Registry("runner")
OPTIMIZERS = Registry("optimizer", locations=["torch.optim"])
TASK_UTILS = Registry("task")
TRANSFORMS = Registry("transform")
# The runner builds nothing from these.
DATA_SAMPLERS = EVALUATOR = FUNCTIONS = HOOKS = INFERENCERS = LOG_PROCESSORS = LOOPS = METRICS = Registry("service")
MODEL_WRAPPERS = OPTIM_WRAPPERS = OPTIM_WRAPPER_CONSTRUCTORS = PARAM_SCHEDULERS = RUNNER_CONSTRUCTORS = HOOKS
VISBACKENDS = VISUALIZERS = WEIGHT_INITIALIZERS = HOOKS


def auto_fp16(*args, **kwargs):
    return lambda function: function


force_fp32 = auto_fp16


class BaseModule(nn.Module):
    init_weights = _nothing
    is_init = False

    def __init__(self, init_cfg=None):
        super().__init__()
        self.init_cfg = init_cfg


class Sequential(nn.Sequential):
    init_weights = _nothing

    def __init__(self, *args, init_cfg=None):
        super().__init__(*args)


class ModuleList(nn.ModuleList):
    init_weights = _nothing

    def __init__(self, modules=None, init_cfg=None):
        super().__init__(modules)


class ModuleDict(nn.ModuleDict):
    init_weights = _nothing

    def __init__(self, modules=None, init_cfg=None):
        super().__init__(modules)


class BaseModel(BaseModule):
    def __init__(self, data_preprocessor=None, init_cfg=None):
        super().__init__(init_cfg)

    def data_preprocessor(self, data, training=False):
        """It stacks, pads and normalises data that is not known anyway."""
        return data

    def train_step(self, data, optim_wrapper):
        with optim_wrapper.optim_context(self):
            losses = self._run_forward(self.data_preprocessor(data, True), mode="loss")
        loss, logged = self.parse_losses(losses)
        optim_wrapper.update_params(loss)
        return logged

    def _run_forward(self, data, mode):
        return self(*data, mode=mode) if type(data) in (list, tuple) else self(**data, mode=mode)

    def parse_losses(self, losses):
        logged = {}
        for name, value in losses.items():
            logged[name] = sum(part.mean() for part in value) if type(value) is list else value.mean()
        loss = sum(value for name, value in logged.items() if "loss" in name)
        return loss, {"loss": loss, **logged}


class OptimWrapper:
    def __init__(self, optimizer, accumulative_counts=1, **kwargs):
        self.optimizer, self.param_groups = optimizer, optimizer.param_groups
        self._every, self._count = accumulative_counts, 0

    def optim_context(self, model):
        return nullcontext()

    def update_params(self, loss, step_kwargs=None, zero_kwargs=None) -> None:
        self.backward(self.scale_loss(loss))
        if self.should_update():
            self.step()
            self.zero_grad()

    def scale_loss(self, loss):
        return loss / self._every

    def backward(self, loss, **kwargs) -> None:
        loss.backward(**kwargs)
        self._count += 1

    def should_update(self):
        return self._count % self._every == 0

    def step(self, **kwargs) -> None:
        self.optimizer.step()

    def zero_grad(self, **kwargs) -> None:
        self.optimizer.zero_grad()


AmpOptimWrapper = OptimWrapper


def build_optimizer(model, cfg):
    """Optimizers differ in their rule, and all write to the weights."""
    return torch.optim.SGD(model.parameters())


def _wrapper_for(model, cfg):
    if not isinstance(cfg, dict):
        return cfg
    if "optimizer" not in cfg:  # one for each part of the model, as a GAN has
        return {name: _wrapper_for(getattr(model, name), part) for name, part in cfg.items() if isinstance(part, dict)}
    optimizer = build_optimizer(model, cfg) if isinstance(cfg["optimizer"], dict) else cfg["optimizer"]
    return OptimWrapper(optimizer, cfg.get("accumulative_counts", 1))


def _any_batches():
    return DataLoader(_gradguard.unknown("dataset", "a batch that the runner loads"))


class _Service:
    def __getattr__(self, name: str):
        """The rest logs, saves and evaluates with grad off."""
        return getattr(print_log, name)


class Runner(_Service):
    def __init__(
        self, model, work_dir=None, train_dataloader=None, *args, optim_wrapper=None, default_scope=None, **kwargs
    ):
        if default_scope not in (None, "mmengine"):
            importlib.import_module(f"{default_scope}.registry").MODELS  # noqa: B018 - names where its models are
        self.model = MODELS.build(model) if isinstance(model, dict) else model
        self.train_dataloader = train_dataloader if isinstance(train_dataloader, DataLoader) else _any_batches()
        self.optim_wrapper = optim_wrapper

    @classmethod
    def from_cfg(cls, cfg):
        return cls(cfg["model"], optim_wrapper=cfg.get("optim_wrapper"), default_scope=cfg.get("default_scope"))

    def train(self):
        self.optim_wrapper = _wrapper_for(self.model, self.optim_wrapper)
        self.model.train()
        for batch in self.train_dataloader:
            self.model.train_step(batch, optim_wrapper=self.optim_wrapper)
        return self.model


FlexibleRunner = Runner


def MMDistributedDataParallel(module, *args, **kwargs):
    return module


MMDataParallel = MMDistributedDataParallel


class EpochBasedRunner(_Service):
    """mmcv 1's, whose optimizer hook calls backward."""

    def __init__(self, model, batch_processor=None, optimizer=None, *args, **kwargs):
        self.model, self.optimizer, self._has_hook = model, optimizer, False

    def register_training_hooks(self, lr_config, optimizer_config=None, *args, **kwargs) -> None:
        self._has_hook = optimizer_config is not None

    def run(self, *args, **kwargs) -> None:
        self.model.train()
        for batch in _any_batches():
            outputs = self.model.train_step(batch, self.optimizer)
            if self._has_hook:
                self.optimizer.zero_grad()
                outputs["loss"].backward()
                self.optimizer.step()


IterBasedRunner = EpochBasedRunner


def build_runner(cfg, default_args=None):
    return EpochBasedRunner(**(default_args or {}))
