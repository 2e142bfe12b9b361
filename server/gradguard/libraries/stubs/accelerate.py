"""Accelerate, as its main process sees it."""

import logging as standard_logging
from contextlib import contextmanager

import accelerate as package
import torch

accelerator = launchers = logging = utils = package
get_logger = standard_logging.getLogger


class Accelerator:
    is_main_process = is_local_main_process = True

    def __init__(self, *args, gradient_accumulation_steps=1, **kwargs):
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self.device = torch.empty(0).device
        self.sync_gradients = True
        self.step = 0
        self._rest = get_logger()

    def __getattr__(self, name: str):
        """Clipping, logging and saving touch no graph, and what `gather` returns may be a copy."""
        return getattr(self._rest, name)

    def prepare(self, *objects, device_placement=None):
        if self.gradient_accumulation_steps != 1:
            for given in objects:
                if isinstance(given, torch.optim.Optimizer):
                    self.prepare_optimizer(given)
        return objects[0] if len(objects) == 1 else objects

    def prepare_optimizer(self, optimizer, device_placement=None):
        optimizer.step = self._when_synchronised(optimizer.step)
        optimizer.zero_grad = self._when_synchronised(optimizer.zero_grad)
        return optimizer

    def _when_synchronised(self, method):
        return lambda *args, **kwargs: method(*args, **kwargs) if self.sync_gradients else None

    def unwrap_model(self, model, *args, **kwargs):
        return model

    prepare_model = prepare_data_loader = prepare_scheduler = unwrap_model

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
