"""What each part of the message says, in plain words. Names stand between backticks."""

from __future__ import annotations

from gradguard.explain.message import Changed, Pasted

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


def meaning(error: Pasted) -> list[str]:
    tensor = error.tensor
    if tensor is None:
        return ["This message does not describe the tensor. Newer releases of PyTorch give its shape and its maker."]
    points = [_identity(tensor), _versions(tensor)]
    if error.failed_node:
        points.append(f"Anomaly mode shows that `{error.failed_node}` saved it. That is the victim, not the write.")
    return points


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
