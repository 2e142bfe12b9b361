"""Sees each call into torch: which tensors it wrote, and which graph nodes it made."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch._guards import CompileContext
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from gradguard.runtime import graph
from gradguard.runtime.cuts import Cuts
from gradguard.runtime.report import Reporter
from gradguard.runtime.silent import SilentWrites, is_intercepted
from gradguard.runtime.stacks import capture, stand_in
from gradguard.runtime.writes import WriteLog, base_of, site_of

# Hides gradguard's own reads from tensor subclasses and from other modes.
unobserved = torch._C.DisableTorchFunction

_FRAMES: Any = torch._C._dynamo.eval_frame
_TENSOR_DATA = vars(torch._C.TensorBase)["data"]
_REQUIRES_GRAD = vars(torch._C.TensorBase)["requires_grad"]
_QUERIES: set[object] = {Tensor.size, Tensor.dim, Tensor.numel, torch.is_floating_point, torch.is_complex}
_QUERIES |= {getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_nested", "is_sparse")}
_ATTRIBUTE = type(_TENSOR_DATA.__get__)


class Recorder:
    """What is known of the program so far. All threads share it."""

    def __init__(self, silent_writes: bool) -> None:
        self.log, self.cuts, self.reporter = WriteLog(), Cuts(), Reporter()
        self._silent = SilentWrites(self.reporter) if silent_writes else None
        self.active = True

    @property
    def silent(self) -> SilentWrites | None:
        return None if self._silent is None or is_intercepted() else self._silent

    def call(self, function: Any, args: Any, kwargs: dict[str, Any], frame: FrameType) -> Any:
        if not self.active or is_being_traced():
            return function(*args, **kwargs)
        if type(function) is _ATTRIBUTE:
            if function.__self__ is _TENSOR_DATA:
                return self._use_data(function, args, frame)
            result = stand_in(frame)(function, args, kwargs)
            if function.__self__ is _REQUIRES_GRAD and function.__name__ == "__set__":
                with unobserved():
                    self.cuts.after_flagging(args[0], frame)
            return result
        if self.reporter.waiting:
            self.reporter.flush()
        with unobserved():
            operands = _tensors((*args, *kwargs.values()) if kwargs else args)
            versions = versions_of(operands)
            for tensor, version in zip(operands, versions, strict=True):
                if version:
                    self.log.notice(tensor, version, frame)
            if self.silent:
                self.silent.before_call()
        first_node, time = graph.next_node_number(), self.log.time
        result = stand_in(frame)(function, args, kwargs)
        with unobserved():
            written = []
            if (later_versions := versions_of(operands)) != versions:
                site = site_of(frame, _name(function))
                for tensor, before, after in zip(operands, versions, later_versions, strict=True):
                    if after != before:
                        self.log.add(tensor, site, before, after)
                        written.append(tensor)
            if graph.next_node_number() != first_node:
                origin = graph.Origin(capture(frame), _name(function), first_node, time)
                if written and written[0]._base is not None:
                    at_save = [later_versions[0], *versions[1:]]  # its own old values are saved as a copy
                    origin.operands = tuple(zip(map(self.log.start_history, operands), at_save, strict=True))
                self._note_origin(origin, [*_tensors((result,)), *map(base_of, written)])
            self.cuts.after_call(_name(function), operands, _tensors((result,)) or written, frame)
            if self.silent:
                self.silent.after_call(operands, written, _name(function), frame)
        return result

    def _note_origin(self, origin: graph.Origin, results: list[Tensor]) -> None:
        for tensor in results:
            try:
                node: graph.Node = tensor.grad_fn
            except RuntimeError:  # a forbidden view; PyTorch says so itself when it is used
                continue
            if node is not None and node._sequence_nr() >= origin.first_node:
                node.metadata.setdefault(graph.ORIGIN, origin)
                if self.silent:
                    self.silent.copy_saves(graph.walk([node], origin.first_node))

    def _use_data(self, accessor: Any, args: Any, frame: FrameType) -> Any:
        if accessor.__name__ == "__get__":
            alias = accessor(*args)
            self.log.add_data_alias(alias)
            with unobserved():
                self.cuts.after_call("data", [args[0]], [alias], frame)
            return alias
        with unobserved():
            history = self.log.history(args[0])
            if self.silent:
                self.silent.before_replacing(args[0], frame)
        accessor(*args)
        with unobserved():
            self.log.hand_on(history, args[0])
        return None


class CallMode(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if is_dynamo_compiling() or func in _QUERIES:  # `torch.compile` traces modes into its graph
            return func(*args, **(kwargs or {}))
        frame = sys._getframe(1)
        if frame.f_code.co_name == "handle_torch_function" and frame.f_back:  # from a function written in Python
            frame = frame.f_back.f_back or frame
        compiler = _FRAMES.set_eval_frame(None)
        try:
            return self.recorder.call(func, args, kwargs or {}, frame)
        finally:
            _FRAMES.set_eval_frame(compiler)


# Where a compiled function falls back to Python, `torch.compile` takes up each frame that it meets. Not ours.
if hasattr(_FRAMES, "skip_code"):
    _FRAMES.skip_code(CallMode.__torch_function__.__code__)
else:
    _SKIP = _FRAMES._FrameExecStrategy(_FRAMES._FrameAction.SKIP, _FRAMES._FrameAction.DEFAULT)
    _FRAMES.set_code_exec_strategy(CallMode.__torch_function__.__code__, _SKIP)


def is_being_traced() -> bool:
    """A tracer would take gradguard's reads for a part of the program."""
    return CompileContext.try_get() is not None or torch._C._is_tracing()


def _tensors(values: Iterable[object]) -> list[Tensor]:
    """The tensors among the values, or in lists among them."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and isinstance(value[0], Tensor):
            found += [item for item in value if isinstance(item, Tensor)]
    return found


def versions_of(tensors: list[Tensor]) -> list[int]:
    try:
        return [tensor._version for tensor in tensors]
    except RuntimeError:  # an inference tensor has no counter
        return [version_of(tensor) for tensor in tensors]


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


@lru_cache(maxsize=4096)
def _name(function: Any) -> str:
    name: str = getattr(function, "__name__", None) or str(function)
    return {"__setitem__": "x[...] = ...", "__getitem__": "x[...]"}.get(name, name)
