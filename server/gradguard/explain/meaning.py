"""What each part of the message says, in plain words. Names stand between backticks."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Sequence

from gradguard.explain.message import Changed, Pasted, layers_of, operation_key
from gradguard.source.text import SourceError, parse_python

# The message names the node that saved a result; for a saved input, the tensor's node of today.
SAVES_RESULT = frozenset(
    {"relu", "sigmoid", "tanh", "exp", "softmax", "logsoftmax", "sqrt", "rsqrt", "reciprocal", "norm", "std"}
)
VIEWS = frozenset(
    {"asstrided", "t", "transpose", "permute", "select", "slice", "view", "squeeze", "unsqueeze", "expand"}
    | {"reshapealias", "split", "unbind", "viewascomplex", "viewasreal"}
)
_FAMILIES = {
    "int": "an integer tensor: an index, token ids or class labels, as `x[index]`, `gather`, an embedding or a loss "
    "saves them. It needs no gradient to be saved, and `detach()` does not copy it.",
    "bool": "a mask, as `masked_fill`, `where` or `x[mask]` saves it. It needs no gradient to be saved.",
}
_DISTRIBUTED = (
    "If it is a buffer, such as BatchNorm's `running_var`: `DistributedDataParallel` overwrites buffers at each "
    "forward, so two forwards before one backward fail. Pass it `broadcast_buffers=False`."
)


def meaning(error: Pasted) -> list[str]:
    tensor = error.tensor
    if tensor is None:
        return ["This message does not describe the tensor. Newer releases of PyTorch give its shape and its maker."]
    points = [_identity(tensor), _versions(tensor)]
    if tensor.operation is None:
        points.append(_DISTRIBUTED)
    if node := error.failed_node:
        part = f", the kernel of {_either(layers)}," if (layers := layers_of(node)) else ""
        points.append(f"Anomaly mode shows that `{node}`{part} saved it. That is the victim, not the write.")
    return points


def where_to_look(error: Pasted) -> str:
    """What the line that saved the tensor says of it, if anomaly mode quotes that line."""
    code = error.forward_frames[-1].code if error.forward_frames else None
    tensor, node = error.tensor, error.failed_node
    if not (code and tensor and node):
        return ""
    if tensor.may_be_linear_weight:
        return "The weight is that of a layer which this line calls."
    if tensor.operation != operation_key(node) or not (tensor.operation in SAVES_RESULT or tensor.layers):
        return "The tensor is one that this line reads or makes."
    with contextlib.suppress(SourceError):
        match parse_python(code).body:
            case [ast.Assign([target])]:
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                return f"Look for a write to {_either([ast.unparse(name) for name in names])} after that line."
    return "Look for a write to what that line makes."


def _either(names: Sequence[str]) -> str:
    return " or ".join(f"`{name}`" for name in names)


def _identity(tensor: Changed) -> str:
    shape, node, operation = f"`{list(tensor.shape)}`", f"`{tensor.node}`", tensor.operation
    if tensor.family in _FAMILIES:
        return f"`{tensor.type_name}` of shape {shape} is {_FAMILIES[tensor.family]}"
    if operation is None:
        kernel = ", such as the weight of a convolution," if len(tensor.shape) > 2 else ""
        parameter = f"a parameter{kernel} that an optimizer step has changed, " if tensor.expected else ""
        return (
            f"No operation is named for this {shape} tensor, so no gradient flows through it to another: it is "
            f"{parameter}a buffer, an input or a detached tensor."
        )
    if tensor.may_be_linear_weight:
        return (
            f"{node} on a {shape} tensor is usually the transposed weight of a `Linear{tensor.shape}`. Suspect an "
            "optimizer step between a forward and its backward, or a graph that is kept from an earlier pass."
        )
    if tensor.layers:
        return (
            f"{node} is the fused kernel of {_either(tensor.layers)}, which saves its own results. This {shape} tensor "
            "is one of them. Look at what happens next to that layer's output or state, under any name."
        )
    if operation in VIEWS:
        return f"{node} marks a view, of shape {shape}. The write may be to it, to its base, or to any other slice."
    if operation == "copyslices":
        return f"{node} says that this {shape} tensor was written in part: by `x[i] = ...`, or through a view."
    if operation in SAVES_RESULT:
        return (
            f"{node} says that this {shape} tensor is the result of `{operation}`, which saves its result. "
            "Look at what happens to that result next, under any name."
        )
    return f"{node} is the operation that last wrote to this {shape} tensor in place, or else the one that made it."


def _versions(tensor: Changed) -> str:
    versions = f"It was saved at version {tensor.expected} and is now at {tensor.version}"
    if tensor.writes == 1:
        return f"{versions}: it was written once in between."
    cause = "a loop or several lines"
    if tensor.may_be_linear_weight:
        cause = "several steps, or an optimizer that writes twice in a step, as `AdamW` does"
    return f"{versions}: it was written {tensor.writes} times in between, by {cause}."
