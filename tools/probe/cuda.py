"""The table's CUDA column, probed on fake tensors. It needs PyTorch's CUDA build, but no GPU.

Fake tensors take CUDA's way through composite operations and autocast. They choose neither cuDNN nor an attention
kernel, so those are called here as PyTorch would call them.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from gradguard.libraries.table import Row
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode

from . import rows, summary
from .autocast import autocast_row
from .calls import Sample, tensors_in
from .observe import SeenResult, saves_of, training_run
from .subjects import Run, Subject

_DEVICE = "cuda:0"
_MOST_SAMPLES = 3
_CUDNN_MODES = {"rnn_relu": 0, "rnn_tanh": 1, "lstm": 2, "gru": 3}
_kernels_called: set[str] = set()


@dataclass(frozen=True)
class _OnCuda(Subject):
    def build(self, sample: Sample) -> nn.Module:
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            module = super().build(sample)
        return _moved(module)

    def place(self, tensor: Tensor) -> Tensor:
        return _on_device(tensor)

    def backward(self, run: Run, outputs: list[Tensor], retain_graph: bool) -> None:
        _read_saves(*outputs)


def _on_device(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=_DEVICE)


def _moved(module: nn.Module, *_: object) -> nn.Module:
    for owner in module.modules():
        for name, it in [*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False)]:
            made = _on_device(it)
            setattr(owner, name, nn.Parameter(made, it.requires_grad) if isinstance(it, nn.Parameter) else made)
    return module


def _read_saves(*outputs: Tensor) -> None:
    """In place of a backward: reading what a node saved runs PyTorch's check of its version."""
    pending: list[Any] = [output.grad_fn for output in outputs]
    seen: set[object] = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [child for child, _ in node.next_functions]
            for name in dir(node):
                if name.startswith("_saved_") or name == "saved_tensors":
                    getattr(node, name)


@contextmanager
def pretending() -> Iterator[None]:
    """Lets a small program run as if on a GPU, as far as its first backward shows."""
    with _faked(), patch.multiple(nn.Module, cuda=_moved, to=_moved), patch.object(Tensor, "backward", _read_saves):
        yield


def cuda_row(subject: Subject, samples: list[Sample], method: bool) -> Row | None:
    """What differs from the CPU without autocast. None if nothing does."""
    on_cpu = [_saves(subject, sample) for sample in samples[:_MOST_SAMPLES]]
    row: Row = {}
    with _faked():
        _kernels_called.clear()
        target = _attention if subject.target is _ATTENTION else subject.target
        on_cuda = _OnCuda(target, subject.signature, subject.constructor)
        pairs = list(zip(on_cpu, (_saves(on_cuda, sample) for sample in samples), strict=False))
        compared = [pair for pair in pairs if None not in pair]
        # The nodes of the `_foreach_` family do not show the lists that they saved.
        if any(on_cpu) and (not compared or "_foreach_" in getattr(target, "__name__", "")):
            return {"evidence": "none: fake tensors cannot show it, so the CPU's row stands"}
        differs = any(first != second for first, second in compared)
        if differs or (_kernels_called and subject.target in _FUSED):
            row["does"] = _saves_tree(on_cuda, samples, method)
        if cast := autocast_row(on_cuda, samples, "cuda"):
            row["autocast"] = cast
    evidence = [f"fake CUDA tensors in PyTorch {torch.__version__.partition('+')[0]}"]
    evidence += [f"{kernel} called directly" for kernel in sorted(_kernels_called)]
    return row | {"evidence": "; ".join(evidence)} if row else None


def _saves(subject: Subject, sample: Sample) -> set[str | int] | None:
    run = training_run(subject, sample)
    if run is None or not run.outputs() or run.writes_an_argument:
        return None
    return {what for what, saved in saves_of(run) if saved}


def _saves_tree(subject: Subject, samples: list[Sample], method: bool) -> Row:
    """Fake tensors check no values and run no backward, so only what is saved is taken from them."""
    seen = [it for _, it in rows.observations(subject, samples, method)]
    for it in seen:
        it.results, it.frees, it.overlap = [SeenResult() for _ in it.results], None, None
        it.writes = dict.fromkeys(it.writes, False)
    return summary.only_saves(summary.tree(seen))


@contextmanager
def _faked() -> Iterator[None]:
    logging.getLogger("torch._subclasses.fake_tensor").disabled = True  # it logs each call that it refuses
    with ExitStack() as stack:
        stack.enter_context(patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False))
        stack.enter_context(patch.object(nn.RNNBase, "flatten_parameters", lambda self: None))
        stack.enter_context(patch.object(nn.functional, "scaled_dot_product_attention", _attention))
        for name, mode in _CUDNN_MODES.items():
            stack.enter_context(patch.object(torch._VF, name, _recurrence(mode), create=True))
        library = stack.enter_context(torch.library._scoped_library("aten", "IMPL"))
        library.impl("_thnn_fused_gru_cell", _gru_cell_shapes, "Meta")
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield


def _gru_cell_shapes(input_gates: Tensor, hidden_gates: Tensor, hx: Tensor, *biases: Tensor) -> tuple[Tensor, Tensor]:
    """PyTorch has no fake kernel for it. What is saved does not depend on the kernel."""
    return torch.empty_like(hx), hx.new_empty(hx.shape[0], 5 * hx.shape[1])


def _lowered(tensor: Tensor) -> Tensor:
    """Autocast has both attention and cuDNN's RNN run in the lower precision."""
    return tensor.to(torch.get_autocast_dtype("cuda")) if torch.is_autocast_enabled("cuda") else tensor


def _recurrence(mode: int) -> Callable[..., Any]:
    def run(input: Tensor, hx: Any, weights: list[Tensor], biased: bool, layers: int, *settings: Any) -> Any:
        dropout, train, bidirectional, batch_first = settings
        _kernels_called.add("_cudnn_rnn")
        hidden, *others = map(_lowered, tensors_in(hx))
        cell = others[0] if others else None
        arguments: Any = (_lowered(input), [_lowered(it) for it in weights], 4 if biased else 2, input.new_empty(0))
        sizes: Any = (
            hidden,
            cell,
            mode,
            hidden.shape[-1],
            0,
            layers,
            batch_first,
            dropout,
            train,
            bidirectional,
            [],
            None,
        )
        with torch.autocast("cuda", enabled=False):
            results = torch._cudnn_rnn(*arguments, *sizes)
        return results[: 2 if cell is None else 3]

    return run


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    """The memory-efficient kernel, which takes every floating dtype but float64, masks and dropout."""
    if query.dim() != 4:
        return _ATTENTION(query, key, value, attn_mask, dropout_p, is_causal, **options)
    _kernels_called.add("_scaled_dot_product_efficient_attention")
    query, key, value = map(_lowered, (query, key, value))
    if attn_mask is not None:
        attn_mask = attn_mask.to(query.dtype).expand(*query.shape[:3], key.shape[2])
    kernel = torch.ops.aten._scaled_dot_product_efficient_attention
    output: Tensor = kernel(query, key, value, attn_mask, True, dropout_p, is_causal)[0]
    return output


_ATTENTION = nn.functional.scaled_dot_product_attention
_FUSED = (_ATTENTION, nn.RNN, nn.GRU, nn.LSTM)
