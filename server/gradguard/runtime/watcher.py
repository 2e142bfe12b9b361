"""Puts the watch in place, and takes it away again."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any

import torch
from torch import nn
from torch.autograd.function import FunctionCtx
from torch.compiler import is_dynamo_compiling
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.overrides import handle_torch_function

from gradguard.runtime import graph, modes
from gradguard.runtime.calls import CallMode, Recorder, is_being_traced, unobserved, version_of
from gradguard.runtime.engine import WatchedEngine
from gradguard.runtime.stacks import capture, hide_own_frames
from gradguard.runtime.steps import Steps
from gradguard.runtime.writes import note_attachment, site_of

# In evaluation these take a fused path, with other rounding and padding, unless a mode is active.
_LAYERS_WITH_A_FAST_PATH = (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)


@contextmanager
def installed(*, silent_writes: bool) -> Iterator[None]:
    engine = torch.autograd.Variable._execution_engine
    if isinstance(engine, WatchedEngine):  # the outer watch goes on
        yield
        return
    recorder = Recorder(silent_writes)
    mode = CallMode(recorder)
    steps = Steps(mode)
    with ExitStack() as stack:

        def replace(target: object, name: str, value: object) -> None:
            if name in vars(target):
                stack.callback(setattr, target, name, vars(target)[name])
            else:
                stack.callback(delattr, target, name)
            setattr(target, name, value)

        stack.callback(recorder.reporter.flush)
        replace(torch.autograd.Variable, "_execution_engine", WatchedEngine(engine, mode))
        replace(FunctionCtx, "save_for_backward", _save_for_backward(recorder))
        replace(FunctionCtx, "mark_dirty", _mark_dirty(recorder))
        replace(torch._C, "_increment_version", _increment_version(recorder))
        replace(threading.Thread, "start", _start_thread(mode))
        if hasattr(torch.utils, "swap_tensors"):
            replace(torch.utils, "swap_tensors", _swap_tensors(recorder))
        if not _modes_see_item_assignment():
            replace(torch.Tensor, "__setitem__", _set_item)
        for layer in _LAYERS_WITH_A_FAST_PATH:
            replace(layer, "__call__", _call_with_fast_path(layer))
        stack.enter_context(nn.modules.module.register_module_module_registration_hook(_on_attachment))
        stack.enter_context(register_optimizer_step_pre_hook(steps.before))
        stack.enter_context(register_optimizer_step_post_hook(steps.after))
        if recorder.silent:
            stack.callback(recorder.silent.stop_tracing)
        stack.callback(setattr, recorder, "active", False)  # for threads that go on
        stack.callback(modes.switch_off)
        modes.switch_on(mode)
        try:
            yield
        except Exception as error:
            hide_own_frames(error)
            raise


def _modes_see_item_assignment() -> bool:
    """In older releases they do not."""
    probe, recorder = torch.zeros(1, device="cpu"), Recorder(silent_writes=False)
    with modes.switched(CallMode(recorder)):
        probe[:] = probe
    return recorder.log.time > 0 or probe.is_inference()


def _set_item(tensor: torch.Tensor, index: Any, value: Any) -> Any:
    set_item = torch._C.TensorBase.__setitem__
    if type(tensor) in (torch.Tensor, nn.Parameter) and modes.is_on():
        return handle_torch_function(set_item, (tensor,), tensor, index, value)
    return set_item(tensor, index, value)


def _on_attachment(parent: nn.Module, name: str, layer: nn.Module) -> None:
    note_attachment(layer, name, sys._getframe(1))


def _call_with_fast_path(cls: type[nn.Module]) -> Callable[..., Any]:
    def call(layer: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return nn.Module.__call__(layer, *args, **kwargs)
        inherited: Any = super(cls, layer).__call__  # type: ignore[misc]
        if not layer.training:
            with modes.switched(None):
                if not (torch.is_grad_enabled() and _need_grad(*args, *kwargs.values(), *layer.parameters())):
                    return inherited(*args, **kwargs)
        return inherited(*args, **kwargs)

    return call


def _need_grad(*values: object) -> bool:
    """Only tensors are asked: a tracer's proxy would record the question."""
    with unobserved():
        return any(isinstance(value, torch.Tensor) and value.requires_grad for value in values)


def _swap_tensors(recorder: Recorder) -> Callable[..., None]:
    """It refuses a tensor to which there is a weak reference."""
    original: Any = torch.utils.swap_tensors

    @wraps(original)
    def swap_tensors(t1: torch.Tensor, t2: torch.Tensor) -> None:
        recorder.log.forget_data_alias(t1)
        recorder.log.forget_data_alias(t2)
        original(t1, t2)

    return swap_tensors


def _save_for_backward(recorder: Recorder) -> Callable[..., None]:
    original = FunctionCtx.save_for_backward

    def save_for_backward(context: Any, *tensors: Any) -> None:
        original(context, *tensors)
        with suppress(AttributeError, RuntimeError):  # a context with no node
            stack, name = capture(sys._getframe(1)), graph.node_operation(context)
            context.metadata[graph.ORIGIN] = graph.Origin(stack, name, context._sequence_nr(), recorder.log.time)
            if recorder.silent and not is_being_traced():
                with unobserved():
                    recorder.silent.copy_saves_later(context, tensors)

    return save_for_backward


def _mark_dirty(recorder: Recorder) -> Callable[..., None]:
    original = FunctionCtx.mark_dirty

    def mark_dirty(context: Any, *tensors: Any) -> None:
        original(context, *tensors)
        with unobserved():
            site = site_of(sys._getframe(1), "mark_dirty")
            for tensor in tensors:
                if isinstance(tensor, torch.Tensor):  # the bump comes when forward returns
                    recorder.log.add(tensor, site, version_of(tensor), version_of(tensor) + 1)

    return mark_dirty


def _increment_version(recorder: Recorder) -> Callable[..., None]:
    """Compiled graphs and custom kernels declare their writes so."""
    original: Any = torch._C._increment_version

    def increment_version(written: Any) -> None:
        if not isinstance(written, torch.Tensor):
            written = tuple(written)
        original(written)
        if is_being_traced():
            return
        with unobserved():
            for tensor in written if isinstance(written, tuple) else (written,):
                if version := version_of(tensor):
                    recorder.log.add(tensor, site_of(sys._getframe(1), "a compiled kernel"), version - 1, version)

    return increment_version


def _start_thread(mode: CallMode) -> Callable[[threading.Thread], None]:
    """Modes belong to one thread, and `DataParallel` runs each replica in another."""
    original = threading.Thread.start

    def start(thread: threading.Thread) -> None:
        # A daemon is killed at exit with the mode still on its stack, which torch cannot always clean up.
        if not thread.daemon and "run" not in vars(thread):

            def run() -> None:
                del vars(thread)["run"]
                with modes.switched(mode):
                    thread.run()

            vars(thread)["run"] = run
        original(thread)

    return start
