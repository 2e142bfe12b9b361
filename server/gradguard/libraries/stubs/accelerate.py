"""Accelerate, as its main process sees it."""

import logging as standard_logging
from contextlib import contextmanager

import accelerate as package
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, default_collate

accelerator = launchers = logging = utils = package
get_logger = standard_logging.getLogger


def _widened(tensor):
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class Accelerator:
    is_main_process = is_local_main_process = True

    def __init__(
        self,
        device_placement=True,
        split_batches=False,
        mixed_precision=None,
        gradient_accumulation_steps=1,
        cpu=False,
        *args,
        **kwargs,
    ):
        self.device_placement = device_placement
        self.mixed_precision = mixed_precision or "no"
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self.device = torch.device("cuda" if not cpu and torch.cuda.is_available() else "cpu")
        self.sync_gradients = True
        self.step = 0
        self._rest = get_logger()

    def __getattr__(self, name: str):
        """Clipping, logging and saving touch no graph, and what `gather` returns may be a copy."""
        return getattr(self._rest, name)

    def prepare(self, *objects, device_placement=None):
        for given in objects:
            if isinstance(given, torch.nn.Module):
                self.prepare_model(given)
            elif isinstance(given, DataLoader):
                self.prepare_data_loader(given)
            elif self.gradient_accumulation_steps != 1 and isinstance(given, torch.optim.Optimizer):
                self.prepare_optimizer(given)
        return objects[0] if len(objects) == 1 else objects

    def prepare_model(self, model, *args, **kwargs):
        if self.device_placement:
            model.to(self.device)
        if self.mixed_precision != "no":
            forward = self.autocast()(model.forward)
            model.forward = lambda *args, **kwargs: tree_map_only(torch.Tensor, _widened, forward(*args, **kwargs))
        return model

    def prepare_data_loader(self, loader, *args, **kwargs):
        if self.device_placement:
            collate = loader.collate_fn or default_collate
            loader.collate_fn = lambda samples: tree_map_only(torch.Tensor, self._placed, collate(samples))
        return loader

    def _placed(self, tensor):
        return tensor.to(self.device)

    def autocast(self, autocast_handler=None):
        dtype = torch.float16 if self.mixed_precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.mixed_precision != "no")

    def prepare_optimizer(self, optimizer, device_placement=None):
        optimizer.step = self._when_synchronised(optimizer.step)
        optimizer.zero_grad = self._when_synchronised(optimizer.zero_grad)
        return optimizer

    def _when_synchronised(self, method):
        return lambda *args, **kwargs: method(*args, **kwargs) if self.sync_gradients else None

    def unwrap_model(self, model, *args, **kwargs):
        return model

    prepare_scheduler = unwrap_model

    def backward(self, loss, **kwargs) -> None:
        loss.backward(**kwargs)

    @contextmanager
    def accumulate(self, *models):
        self.step += 1
        self.sync_gradients = self.step % self.gradient_accumulation_steps == 0
        yield


def notebook_launcher(function, args=(), *others, **options) -> None:
    function(*args)


debug_launcher = notebook_launcher
