"""Why common operations need the values that they save. `x` is the input and `y` the result."""

from __future__ import annotations

import re

from gradguard.rules.story import Save

_FROM_RESULT = {
    "sigmoid": "the gradient of sigmoid is `y * (1 - y)`, where `y` is its result",
    "tanh": "the gradient of tanh is `1 - y**2`, where `y` is its result",
    "exp": "the gradient of exp is its result",
    "expm1": "the gradient of expm1 is `y + 1`, where `y` is its result",
    "sqrt": "the gradient of sqrt is `1 / (2 * y)`, where `y` is its result",
    "rsqrt": "the gradient of rsqrt is `-y**3 / 2`, where `y` is its result",
    "reciprocal": "the gradient of `1 / x` is `-y**2`, where `y` is its result",
    "tan": "the gradient of tan is `1 + y**2`, where `y` is its result",
    "relu": "ReLU passes the gradient only where its result is above zero",
    "leakyrelu": "the sign of the result picks the slope",
    "elu selu celu": "below zero, the slope is computed from the result",
    "softmax softmin": "the gradient of softmax is computed from the probabilities that it returned",
    "logsoftmax": "its gradient is computed from the probabilities, which are `exp` of its result",
    "inverse inv": "the gradient of an inverse is multiplied by that inverse on both sides",
}
_FROM_ARGUMENT = {
    "log log2 log10 log1p": "the slope of a logarithm falls as `1 / x`, where `x` is its input",
    "sin": "the gradient of `sin(x)` is `cos(x)`",
    "cos": "the gradient of `cos(x)` is `-sin(x)`",
    "abs": "the gradient of `abs(x)` is the sign of `x`",
    "square": "the gradient of `x**2` is `2 * x`",
    "gelu silu mish softplus hardswish hardsigmoid logsigmoid glu erf elu selu celu": "its slope depends on its input",
    "leakyrelu prelu": "the sign of the input picks the slope",
    "clamp clip clampmin clampmax hardtanh relu6": "the gradient passes only where the input was within the limits",
    "linear bilinear conv convtranspose": "the gradient of its weight is computed from its input",
    "layernorm batchnorm groupnorm instancenorm rmsnorm": "backward uses both the input and the weight",
    "gather indexselect takealongdim getitem": "backward sends each gradient back to the position that was read",
    "scatter scatteradd indexadd indexput setitem": "backward fetches each gradient from the position that was written",
    "embedding embeddingbag": "the indices say which rows of the table get a gradient",
    "maskedfill maskedselect where": "the mask says which elements get a gradient",
    "crossentropy nll": "the labels say which class's score gets which gradient",
    "mse": "the gradient of a squared error is `2 * (input - target)`",
    "l1 smoothl1 huber": "the gradient depends on `input - target`",
    "binarycrossentropy bce binarycrossentropywithlogits bcewithlogits": "the gradient compares prediction and target",
    "maxpool adaptivemaxpool avgpool adaptiveavgpool": "backward takes the layout of the gradient from the input",
}
_FROM_EITHER = {
    "mul multiply addcmul": "in `a * b`, the gradient of each side is the other side",
    "div divide truedivide": "in `a / b`, the gradient of `a` is `1 / b`, and that of `b` is `-a / b**2`",
    "matmul mm bmm mv dot einsum outer addmm baddbmm": "in a product, each side's gradient comes from the other side",
    "pow": "in `y = x**n`, the gradient of `x` is `n * x**(n - 1)`, and that of `n` is `y * log(x)`",
    "norm vectornorm normalize": "the gradient of a norm is computed from both the input and the norm, as in `x / y`",
    "std var": "the gradient is computed from each element's distance to the mean, and for `std` from the result",
    "max min amax amin maximum minimum": "backward compares values to find which element won",
    "prod cumprod": "each factor's gradient is the product divided by that factor",
    "logsumexp": "its gradient is `exp(x - y)`, from its input `x` and its result `y`",
    "topk sort": "the indices say where each gradient goes back to",
    "scatterreduce indexreduce": "backward compares the inputs with the result to share out the gradient",
    "scaleddotproductattention multiheadattention": "the gradient of attention is computed from all of its tensors",
    "lstm gru rnn lstmcell grucell rnncell": "each step's gradient is computed from its input, state and weights",
}


def _by_name(reasons: dict[str, str]) -> dict[str, str]:
    return {name: reason for names, reason in reasons.items() for name in names.split()}


_RESULT, _ARGUMENT = _by_name(_FROM_EITHER | _FROM_RESULT), _by_name(_FROM_EITHER | _FROM_ARGUMENT)


def reason(save: Save) -> str:
    """A clause in Markdown. `BatchNorm2d` and `batch_norm` are one operation here."""
    name = re.sub(r"([123]d|loss)$", "", save.operation.rpartition(".")[2].replace("_", "").lower())
    if save.what == "weight" and name in ("linear", "bilinear", "conv", "convtranspose"):
        return "the gradient that it passes back to its input is multiplied by its weight"
    return (_RESULT if save.what == "result" else _ARGUMENT).get(name, "its gradient is computed from that value")
