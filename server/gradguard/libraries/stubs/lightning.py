"""Lightning, under each of its names, as its main process sees it."""

import logging
import sys
from contextlib import contextmanager

import _gradguard
import lightning as package
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, default_collate

pytorch = fabric = core = module = datamodule = trainer = callbacks = callback = utilities = package
early_stopping = model_checkpoint = lr_monitor = progress = cli = package


def _nothing(*args, **kwargs) -> None:
    pass


def _any_batches() -> DataLoader:
    return DataLoader(package.dataset_that_no_script_shows)


class _Service:
    """What is not spelt out logs, saves or describes the cluster: like a logger, it touches no graph."""

    is_global_zero = True

    def __init__(self, *args, **kwargs):
        self._rest = logging.getLogger()

    def __getattr__(self, name: str):
        return getattr(self._rest, name)


class _Runner(_Service):
    """What the Trainer and Fabric share: a device and a precision."""

    def __init__(self, accelerator, precision):
        super().__init__()
        self.precision = precision
        if accelerator is None:  # no script shows it
            self.device = torch.nn.Buffer(torch.empty(0)).device
        elif accelerator in ("gpu", "cuda") or (accelerator != "cpu" and torch.cuda.is_available()):
            self.device = torch.device("cuda")
        else:
            self.device = torch.device("cpu")

    def autocast(self):
        is_half = self.precision in (16, "16", "16-mixed")
        dtype = torch.float16 if is_half and self.device.type == "cuda" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=is_half or self.precision in ("bf16", "bf16-mixed"))

    def to_device(self, held):
        if isinstance(held, torch.nn.Module):
            return held.to(self.device)
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(self.device), held)

    def _true_dtype(self):
        """The dtype to which modules and their inputs are cast, if there is one."""
        if self.precision in (64, "64", "64-true"):
            return torch.float64
        return (
            torch.float16 if self.precision == "16-true" else torch.bfloat16 if self.precision == "bf16-true" else None
        )

    def _cast(self, held, dtype):
        if dtype is None:
            return held
        return tree_map_only(torch.Tensor, lambda it: it.to(dtype) if it.is_floating_point() else it, held)


class _Hooks:
    setup = teardown = on_fit_start = on_fit_end = on_train_start = on_train_end = _nothing
    on_train_epoch_start = on_train_epoch_end = on_train_batch_start = on_train_batch_end = _nothing
    on_before_zero_grad = on_before_backward = on_after_backward = on_before_optimizer_step = _nothing
    on_validation_start = on_validation_end = on_validation_epoch_start = on_validation_epoch_end = _nothing
    on_validation_batch_start = on_validation_batch_end = _nothing
    on_test_start = on_test_end = on_test_epoch_start = on_test_epoch_end = _nothing
    on_test_batch_start = on_test_batch_end = _nothing
    on_predict_start = on_predict_end = on_predict_epoch_start = on_predict_epoch_end = _nothing
    on_predict_batch_start = on_predict_batch_end = _nothing


class Callback(_Hooks):
    __init__ = _nothing


class ModelCheckpoint(_Service, Callback):
    pass


EarlyStopping = LearningRateMonitor = ModelSummary = RichModelSummary = DeviceStatsMonitor = Timer = ModelCheckpoint
TQDMProgressBar = RichProgressBar = ModelCheckpoint


class _Hyperparameters:
    def __init__(self, values):
        self._values = values
        self._rest = logging.getLogger()

    def __getattr__(self, name: str):
        # A namespace or a dictionary may have been saved in place of the arguments.
        return self._values.get(name, getattr(self._rest, name))

    def __getitem__(self, name: str):
        return getattr(self, name)

    def __setitem__(self, name: str, value) -> None:
        setattr(self, name, value)

    def update(self, *others, **named) -> None:
        for other in (*others, named):
            self._values.update(other)

    def get(self, name: str, default=None):
        return self[name]


class LightningDataModule:
    __init__ = prepare_data = setup = teardown = _nothing
    train_dataloader = val_dataloader = test_dataloader = predict_dataloader = _nothing

    def on_before_batch_transfer(self, batch, dataloader_idx):
        return batch

    on_after_batch_transfer = on_before_batch_transfer

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), batch)

    def save_hyperparameters(self, *names, **options) -> None:
        self.hparams = _Hyperparameters(sys._getframe(1).f_locals)


class LightningModule(torch.nn.Module, _Hooks):
    automatic_optimization = True
    prepare_data = configure_model = configure_optimizers = configure_gradient_clipping = clip_gradients = _nothing
    train_dataloader = val_dataloader = test_dataloader = predict_dataloader = _nothing
    validation_step = test_step = configure_callbacks = _nothing
    on_before_batch_transfer = on_after_batch_transfer = LightningDataModule.on_before_batch_transfer
    transfer_batch_to_device = LightningDataModule.transfer_batch_to_device
    save_hyperparameters = LightningDataModule.save_hyperparameters

    device = property(lambda self: self._anchor.device)
    dtype = property(lambda self: self._anchor.dtype)
    logger = property(lambda self: self.trainer.logger)
    current_epoch = property(lambda self: self.trainer.current_epoch)
    global_step = property(lambda self: self.trainer.global_step)
    global_rank = property(lambda self: self.trainer.global_rank)

    def __init__(self, *args, **kwargs):
        super().__init__()
        self.trainer = Trainer(accelerator=None)
        self.register_buffer("_anchor", torch.empty(0), persistent=False)  # it moves with the module

    def log(self, *args, **kwargs) -> None:
        self.trainer.logger.log(*args)

    log_dict = print = log

    def predict_step(self, batch, *args):
        return self(batch)

    def optimizers(self, use_pl_optimizer=True):
        found = self.trainer.optimizers
        return found[0] if len(found) == 1 else found

    def lr_schedulers(self):
        return self.trainer.lr_schedulers

    def manual_backward(self, loss, *args, **kwargs) -> None:
        self.trainer.run_backward(loss, *args, **kwargs)

    def backward(self, loss, *args, **kwargs) -> None:
        loss.backward(*args, **kwargs)

    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure=None) -> None:
        optimizer.step(closure=optimizer_closure)

    def optimizer_zero_grad(self, epoch, batch_idx, optimizer) -> None:
        optimizer.zero_grad()

    def toggle_optimizer(self, optimizer) -> None:
        own = _flags_of([optimizer])
        self.trainer.toggled = _flags_of(self.trainer.optimizers)
        for parameter, _ in self.trainer.toggled:
            parameter.requires_grad = False
        _restore(own)

    def untoggle_optimizer(self, optimizer) -> None:
        _restore(self.trainer.toggled)

    @contextmanager
    def toggled_optimizer(self, optimizer):
        self.toggle_optimizer(optimizer)
        yield
        self.untoggle_optimizer(optimizer)

    def freeze(self) -> None:
        self.requires_grad_(False).eval()

    def unfreeze(self) -> None:
        self.requires_grad_(True).train()


def _flags_of(optimizers) -> list:
    return [(p, p.requires_grad) for each in optimizers for group in each.param_groups for p in group["params"]]


def _restore(flags: list) -> None:
    for parameter, flag in flags:
        parameter.requires_grad = flag


def _listed(value) -> list:
    return list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]


def _optimizers_in(configured) -> list:
    """One or several, bare or in dictionaries, and perhaps followed by a list of schedulers."""
    entries = _listed(configured)
    if entries and isinstance(entries[0], (list, tuple)):
        entries = entries[0]
    return [entry["optimizer"] if isinstance(entry, dict) else entry for entry in entries]


# Each hook, and whether it is handed the device.
_TRANSFER = (("on_before_batch_transfer", 0), ("transfer_batch_to_device", 1), ("on_after_batch_transfer", 0))


def _batches(loaders):
    return _any_batches() if isinstance(loaders, (list, tuple, dict)) else loaders


class Trainer(_Runner):
    def __init__(
        self,
        *args,
        accelerator="auto",
        precision=None,
        callbacks=None,
        max_epochs=None,
        accumulate_grad_batches=1,
        num_sanity_val_steps=None,
        inference_mode=True,
        **kwargs,
    ):
        super().__init__(accelerator, precision)
        self.callbacks = _listed(callbacks)
        self.max_epochs = 1000 if max_epochs in (None, -1) else max_epochs
        self.accumulate_grad_batches = accumulate_grad_batches
        self.checks_first = num_sanity_val_steps != 0
        self.inference_mode = inference_mode
        self.current_epoch = self.global_step = 0
        self.sanity_checking = False
        self.optimizers, self.toggled = [], []

    # Before Lightning 2.
    @classmethod
    def add_argparse_args(cls, parent_parser, **options):
        parent_parser.add_argument(_gradguard.plain())  # it now has flags that are not known
        return parent_parser

    @classmethod
    def from_argparse_args(cls, args, **kwargs):
        return cls(**kwargs)

    def fit(self, model, train_dataloaders=None, val_dataloaders=None, datamodule=None, *args, **kwargs) -> None:
        if isinstance(train_dataloaders, LightningDataModule):
            datamodule, train_dataloaders = train_dataloaders, None
        source = self._attach(model, datamodule, "fit")
        self.optimizers = _optimizers_in(model.configure_optimizers())
        for optimizer in self.optimizers:
            optimizer.optimizer = optimizer  # Lightning's wrapper holds the real one there
        # Before Lightning 2, a step was run once for each optimizer.
        self.takes_turns = "optimizer_idx" in _gradguard.arguments_of(model.training_step)
        self._notify("on_fit_start")
        training = source.train_dataloader() if train_dataloaders is None else train_dataloaders
        validation = source.val_dataloader() if val_dataloaders is None else val_dataloaders
        if self.checks_first:
            self.sanity_checking = True
            self._evaluate("validation", validation, False)
            self.sanity_checking = False
        self._notify("on_train_start")
        for epoch in range(self.max_epochs):
            self.current_epoch = epoch
            self._notify("on_train_epoch_start")
            for index, batch in enumerate(_batches(training)):
                self._train_on(batch, index, (index + 1) % self.accumulate_grad_batches == 0)
            # Only outside `fit` does validation run in inference mode.
            self._evaluate("validation", validation, False)
            self._notify("on_train_epoch_end")
        self._notify("on_train_end")

    def validate(self, model=None, dataloaders=None, *args, datamodule=None, **kwargs):
        return self._evaluate_alone("validation", "validate", "val_dataloader", model, dataloaders, datamodule)

    def test(self, model=None, dataloaders=None, *args, datamodule=None, **kwargs):
        return self._evaluate_alone("test", "test", "test_dataloader", model, dataloaders, datamodule)

    def predict(self, model=None, dataloaders=None, *args, datamodule=None, **kwargs):
        return self._evaluate_alone("predict", "predict", "predict_dataloader", model, dataloaders, datamodule)

    def run_backward(self, loss, *args, **kwargs) -> None:
        self._notify("on_before_backward", loss)
        self.lightning_module.backward(loss, *args, **kwargs)
        self._notify("on_after_backward")

    def _attach(self, model, datamodule, stage: str):
        """Returns whichever of the two provides the loaders."""
        self.lightning_module = self.model = model
        self.datamodule = datamodule
        model.trainer = self
        self.callbacks = self.callbacks + _listed(model.configure_callbacks())
        if datamodule is not None:
            datamodule.trainer = self
            datamodule.prepare_data()
            datamodule.setup(stage=stage)
        self._notify("setup", stage)
        model.configure_model()
        model.to(self.device, dtype=self._true_dtype())
        return model if datamodule is None else datamodule

    def _notify(self, hook: str, *args) -> None:
        for listener in self.callbacks:
            getattr(listener, hook)(self, self.lightning_module, *args)
        getattr(self.lightning_module, hook)(*args)

    def _transferred(self, batch):
        """A data module's hook comes before the model's."""
        batch = self._cast(batch, self._true_dtype())
        for hook, extra in _TRANSFER:
            own = getattr(type(self.datamodule), hook) if self.datamodule is not None else None
            owner = self.lightning_module if own in (None, getattr(LightningDataModule, hook)) else self.datamodule
            batch = getattr(owner, hook)(batch, *[self.device] * extra, 0)
        return batch

    def _step(self, phase: str, batch, index: int, *others):
        with self.autocast():
            return getattr(self.lightning_module, f"{phase}_step")(batch, index, *others)

    def _train_on(self, batch, index: int, steps: bool) -> None:
        model, batch = self.lightning_module, self._transferred(batch)
        self._notify("on_train_batch_start", batch, index)
        if model.automatic_optimization and self.takes_turns:
            for number, optimizer in enumerate(self.optimizers):
                with model.toggled_optimizer(optimizer):
                    outputs = self._optimise(batch, index, steps, optimizer, number)
        elif model.automatic_optimization:
            outputs = self._optimise(
                batch, index, steps, self.optimizers[0] if self.optimizers else torch.optim.SGD([])
            )
        else:
            outputs = _detached(self._step("training", batch, index))
            self.global_step += len(self.optimizers)
        self._notify("on_train_batch_end", outputs, batch, index)

    def _optimise(self, batch, index: int, steps: bool, optimizer, *number):
        model, outputs, evaluated = self.lightning_module, None, False

        def closure():
            nonlocal outputs, evaluated
            outputs, evaluated = self._step("training", batch, index, *number), True
            loss = outputs["loss"] if isinstance(outputs, dict) else outputs
            if index % self.accumulate_grad_batches == 0:
                self._notify("on_before_zero_grad", optimizer)
                model.optimizer_zero_grad(self.current_epoch, index, optimizer)
            if loss is not None:
                self.run_backward(loss)
            if steps:
                self._notify("on_before_optimizer_step", optimizer)
            return loss

        if steps:
            model.optimizer_step(self.current_epoch, index, optimizer, closure)
        if not evaluated:  # gradients are accumulating, or the optimizer is not known
            closure()
        if steps:
            self.global_step += 1
        return _detached(outputs)

    def _evaluate_alone(self, phase: str, stage: str, loader: str, model, loaders, datamodule):
        if isinstance(loaders, LightningDataModule):
            datamodule, loaders = loaders, None
        source = self._attach(self.lightning_module if model is None else model, datamodule, stage)
        self._evaluate(phase, getattr(source, loader)() if loaders is None else loaders, self.inference_mode)
        return self.results

    def _evaluate(self, phase: str, loaders, inference: bool) -> None:
        if loaders is None:
            return
        model = self.lightning_module
        resting = [layer for layer in model.modules() if not layer.training]
        model.eval()
        with torch.inference_mode(inference), torch.no_grad():
            self._notify(f"on_{phase}_start")
            self._notify(f"on_{phase}_epoch_start")
            for index, batch in enumerate(_batches(loaders)):
                batch = self._transferred(batch)
                self._notify(f"on_{phase}_batch_start", batch, index)
                outputs = self._step(phase, batch, index)
                self._notify(f"on_{phase}_batch_end", outputs, batch, index)
            self._notify(f"on_{phase}_epoch_end")
            self._notify(f"on_{phase}_end")
        model.train()
        for layer in resting:
            layer.training = False


def _detached(outputs):
    """Hooks get a copy of the loss, and whatever else a step returned as it is."""
    others = outputs if isinstance(outputs, dict) else {}
    return {**others, "loss": torch.empty(())}


def fit_alone(model) -> None:
    """The entry point of a module that no script drives."""
    Trainer(accelerator=None, max_epochs=1).fit(model, _any_batches(), _any_batches())


class Fabric(_Runner):
    def __init__(self, *args, accelerator="auto", precision=None, **kwargs):
        super().__init__(accelerator, precision)

    def launch(self, function=_nothing, *args, **kwargs):
        return function(self, *args, **kwargs)

    def setup(self, module, *optimizers, scheduler=None, **options):
        module = self.setup_module(module)
        others = optimizers if scheduler is None else (*optimizers, scheduler)
        return (module, *others) if others else module

    def setup_module(self, module, *args, **options):
        module.to(self.device, dtype=self._true_dtype())
        if self.precision not in (None, 32, "32", "32-true"):
            forward = self.autocast()(module.forward)
            module.forward = lambda *args, **kwargs: self._cast(forward(*args, **kwargs), torch.get_default_dtype())
        return module

    def setup_dataloaders(self, *loaders, **options):
        for loader in loaders:
            self._place_batches(loader)
        return loaders[0] if len(loaders) == 1 else loaders

    def _place_batches(self, loader) -> None:
        collate = loader.collate_fn or default_collate
        loader.collate_fn = lambda samples: self.to_device(collate(samples))

    def setup_optimizers(self, *objects):
        return objects[0] if len(objects) == 1 else objects

    def backward(self, tensor, *args, model=None, **kwargs) -> None:
        tensor.backward(*args, **kwargs)


class LightningCLI:
    add_arguments_to_parser = before_instantiate_classes = after_instantiate_classes = _nothing
    before_fit = after_fit = _nothing

    def __init__(
        self,
        model_class=None,
        datamodule_class=None,
        *others,
        trainer_class=Trainer,
        trainer_defaults=None,
        parser_kwargs=None,
        args=None,
        run=True,
        **options,
    ):
        parser = parser_kwargs or {}
        files = parser.get("fit", parser).get("default_config_files", [])
        self.subcommand, self.config = _gradguard.parse_settings(args, files, run, model_class)
        self.model = _gradguard.construct(model_class, self.config.get("model", {}))
        has_data = datamodule_class is not None or "data" in self.config
        self.datamodule = _gradguard.construct(datamodule_class, self.config.get("data", {})) if has_data else None
        self.trainer = _gradguard.construct(
            trainer_class, {**(trainer_defaults or {}), **self.config.get("trainer", {})}
        )
        if "optimizer" in list(self.config):
            optimizer = _gradguard.construct(None, self.config["optimizer"], self.model.parameters())
            self.model.configure_optimizers = lambda: optimizer
        if run and self.subcommand == "fit":
            self.before_fit()
            self.trainer.fit(self.model, datamodule=self.datamodule)
            self.after_fit()
        elif run:
            getattr(self.trainer, self.subcommand)(self.model, datamodule=self.datamodule)
