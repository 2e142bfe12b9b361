"""Takes a step of one of torch's own optimizers as one write: watching its thousands of small calls costs too much."""

from __future__ import annotations

import sys
import threading
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from gradguard.runtime import modes
from gradguard.runtime.calls import CallMode, unobserved, versions_of
from gradguard.runtime.stacks import capture
from gradguard.runtime.writes import Site


class Steps(threading.local):
    def __init__(self, mode: CallMode) -> None:
        self._mode = mode
        self._versions: list[int] | None = None  # set while the mode is off

    def before(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if is_dynamo_compiling():
            return
        if self._versions is not None:  # the last step raised
            self._resume()
        has_closure = any(value is not None for value in (*args[1:], *kwargs.values()))
        if type(optimizer).__module__.startswith("torch.optim.") and not has_closure and modes.is_alone():
            modes.switch_off()
            with unobserved():
                self._versions = versions_of(_parameters(optimizer))
                if silent := self._mode.recorder.silent:
                    silent.before_call()

    def after(self, optimizer: Optimizer, _args: object, _kwargs: object) -> None:
        if is_dynamo_compiling() or self._versions is None:
            return
        recorder, parameters = self._mode.recorder, _parameters(optimizer)
        site = Site(capture(sys._getframe(1)), f"{type(optimizer).__name__}.step")
        with unobserved():
            for parameter, before, after in zip(parameters, self._versions, versions_of(parameters), strict=False):
                if after != before:
                    recorder.log.add(parameter, site, before, after)
            if recorder.silent:
                recorder.silent.check(parameters, lambda: site)
        self._resume()

    def _resume(self) -> None:
        self._versions = None
        modes.switch_on(self._mode)


def _parameters(optimizer: Optimizer) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
