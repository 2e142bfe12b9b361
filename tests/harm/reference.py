"""Runs a project in real PyTorch, as it is or as its author meant it. It knows nothing of the proof.

As meant, each saved tensor is a copy, and PyTorch's other refusals are lifted: a leaf is writable, the pieces of a
split are plain views, `out=` is an assignment, and inference mode is `no_grad`.
"""

import contextlib
import sys
import types
import warnings
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from tests.harm.projects import with_writable_scratch

_AUGMENTED = {"__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__", "__setitem__"}


class _Record(TorchFunctionMode):
    """Notes what is printed and saved, and every leaf's gradient after each backward."""

    def __init__(self, as_meant, writable_leaves):
        super().__init__()
        self.as_meant, self.writable_leaves = as_meant, writable_leaves
        self.seen, self.leaves, self.namespaces = [], {}, []

    def note(self, *values):
        for value in values:
            if isinstance(value, torch.Tensor):
                self.seen.append(value.detach().clone())
            elif isinstance(value, dict | list | tuple):
                self.note(len(value), *(value.values() if isinstance(value, dict) else value))
            else:
                self.seen.append(str(value))

    def note_leaves(self):
        for value in [value for namespace in self.namespaces for value in namespace.values()]:
            held = value.parameters() if isinstance(value, torch.nn.Module) else [value]
            self.leaves |= {id(each): each for each in held if isinstance(each, torch.nn.Parameter)}
        # An overwritten graph gives zeros, and a dropped one nothing. A step that tells them apart shows below.
        self.note(*(torch.zeros_like(it) if it.grad is None else it.grad for it in self.leaves.values()))
        self.note(*(leaf for leaf in self.leaves.values() if isinstance(leaf, torch.nn.Parameter)))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        result = self._meant(function, name, args, kwargs) if self.as_meant else function(*args, **kwargs)
        if name in ("empty", "empty_like", "new_empty"):
            result.data.zero_()  # whatever was in that memory would differ from run to run
        if name == "backward":
            self.note_leaves()
        elif kwargs.get("requires_grad") or (name == "requires_grad_" and result.requires_grad and result.is_leaf):
            self.leaves[id(result)] = result
            if len(self.leaves) - 1 in self.writable_leaves and not isinstance(result, torch.nn.Parameter):
                return result.clone()
        return result

    def _meant(self, function, name, args, kwargs):
        if (out := kwargs.pop("out", None)) is not None:
            return out.copy_(function(*args, **kwargs))
        if (name == "unbind" and len(args) == 1) or (name == "unbind" and args[1:] == (0,)):
            return tuple(args[0][row] for row in range(len(args[0])))
        if name in ("chunk", "split") and len(args[0]) == 4 and not kwargs.get("dim"):
            return args[0][:2], args[0][2:]
        writes = name in _AUGMENTED or (name.endswith("_") and not name.endswith("__") and name != "requires_grad_")
        if (writes or kwargs.get("inplace")) and args and isinstance(args[0], torch.Tensor):
            if name == "addmm_" and any(torch._C._is_alias_of(args[0], each) for each in args[1:]):
                raise ValueError("a product that reads what it has already overwritten has no meaning")
            args = (args[0], *(each.clone() if each is args[0] else each for each in args[1:]))
            leaf = args[0] if args[0]._base is None else args[0]._base
            # What is being trained has to stay a leaf, so there the author left out `no_grad`.
            if leaf.is_leaf and leaf.requires_grad and (isinstance(leaf, torch.nn.Parameter) or leaf.grad is not None):
                others = [each for each in args[1:] if getattr(each, "requires_grad", False)]
                with torch.set_grad_enabled(bool(others) and torch.is_grad_enabled()):
                    return function(*args, **kwargs)
        return function(*args, **kwargs)


def run(files, launch, *, as_meant=False, writable_leaves=()):
    """What the launch showed, or the exception that ended it. Leaves are numbered in the order they are made."""
    record, outside = _Record(as_meant, writable_leaves), types.ModuleType("outside")
    outside.kept = []
    outside.keep, outside.unfollowed = outside.kept.append, lambda tensor: tensor * 2
    modules = {"outside": outside, "parts": types.ModuleType("parts"), "script": types.ModuleType("__main__")}
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(0)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(mock.patch.object(sys, "argv", list(launch)))
        stack.enter_context(mock.patch.object(torch, "save", lambda value, path: record.note(value)))
        stack.callback(lambda: [sys.modules.pop(name) for name in modules])
        sys.modules.update(modules)
        stack.enter_context(torch.enable_grad())
        if as_meant:
            stack.enter_context(mock.patch.object(torch, "inference_mode", torch.no_grad))
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t))
        try:
            with record:
                for name, module in (("parts.py", modules["parts"]), (launch[0], modules["script"])):
                    text = files.get(name, "")
                    module.print = record.note
                    record.namespaces.append(vars(module))
                    exec(compile(with_writable_scratch(text) if as_meant else text, name, "exec"), vars(module))
                record.note_leaves()
        except Exception as error:
            return error
    return record.seen


def difference(expected, actual):
    """In words, or None."""
    if len(expected) != len(actual):
        return f"{len(actual)} values in place of {len(expected)}"
    for number, (old, new) in enumerate(zip(expected, actual, strict=True)):
        if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor):
            is_same = type(old) is type(new) and old == new
        else:
            # A gradient's terms may be summed in another order.
            tolerance = 1e-3 if old.dtype != torch.bfloat16 else 5e-2
            scale = float(old.double().nan_to_num(0, 0, 0).abs().max()) if old.numel() else 0
            is_same = (old.dtype, old.shape) == (new.dtype, new.shape) and torch.allclose(
                old.double(), new.double(), tolerance, tolerance * max(scale, 1e-2), equal_nan=True
            )
        if not is_same:
            return f"value {number} is {new!r} in place of {old!r}"
    return None
