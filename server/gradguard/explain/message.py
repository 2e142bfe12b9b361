"""Reads PyTorch's error, in old and new wordings, out of whatever was pasted around it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from gradguard.explain.frames import Frame, read_frames

# Colours, and what `torchrun` puts before each line.
_NOISE = re.compile(r"\x1b\[[\d;]*[A-Za-z]|^\[(?:rank|default)\d+\]:", re.MULTILINE)
# These match text without its white space, since a terminal or a forum may have broken a line anywhere.
_RULES = {
    "saved-modified": r"modifiedbyanin-?placeoperation|isatversion\d+;expectedversion\d",
    "freed-graph": r"backwardthroughthegraphasecondtime",
    "leaf-write": r"leafVariablethatrequiresgrad|leafvariablehasbeenmovedintothegraphinterior",
    "forbidden-view": r"isaviewand(?:isbeing|itsbase)|viewwascreatedin",
    "overlap": r"refers?toasinglememorylocation",
    "out-argument": r"functionswithout=\.\.\.arguments",
    "inference-tensor": r"Inferencetensorscannotbesaved|Inplaceupdatetoinferencetensor",
    "cut-graph": r"doesnotrequiregradanddoesnothaveagrad_fn",
    "non-leaf": r"can'?toptimizeanon-leaf|gradattributeofaTensorthatisnotaleaf",
    "unused-input": r"appearstonothavebeenusedinthegraph|differentiatedTensors?doesnotrequiregrad",
    "lost-gradient": r"optimizergotanemptyparameterlist",
}
_TENSOR = re.compile(
    r"\[(?P<type>(?:Variable\[)?[\w.]{1,60}\]?)\[(?P<shape>[\d,]{0,200})\]\]"
    r"(?:,whichisoutput\d+of(?P<node>[\w:<>]{1,200}),)?"
    r"isatversion(?P<version>\d{1,10});expectedversion(?P<expected>\d{1,10})"
)
_FAILED_NODE = re.compile(r"Error detected in (?:struct )?([\w:]+)")
_FORWARD = re.compile(
    r"Traceback of forward call that caused the error:(.*?)"
    r"(?=Triggered internally|_print_stack|Previous calculation|Traceback \(most recent|\Z)",
    re.DOTALL,
)
_FAMILIES = {"complex": "Complex", "bool": "Bool|Byte", "int": "Long|Int|Short|Char", "float": "Float|Double|Half"}


@dataclass(frozen=True)
class Changed:
    """The tensor, as the message describes it."""

    type_name: str  # "torch.cuda.FloatTensor"
    shape: tuple[int, ...]
    node: str | None  # as written: "ReluBackward0"
    version: int
    expected: int

    @property
    def family(self) -> str | None:
        """Bytes count as "bool": they were the masks of old releases."""
        return next((family for family, names in _FAMILIES.items() if re.search(names, self.type_name)), None)

    @property
    def operation(self) -> str | None:
        return self.node and operation_key(self.node)

    @property
    def layers(self) -> tuple[str, ...]:
        """Those that a fused node stands for."""
        return layers_of(self.node) if self.node else ()

    @property
    def writes(self) -> int:
        return self.version - self.expected

    @property
    def may_be_linear_weight(self) -> bool:
        # Initialising a weight is a write, so none is saved at version 0.
        return self.operation in ("asstrided", "t") and len(self.shape) == 2 and self.expected > 0


@dataclass(frozen=True)
class Pasted:
    rule: str
    tensor: Changed | None  # old releases describe none
    frames: tuple[Frame, ...]  # outermost first
    failed_node: str | None  # from anomaly mode: the node that had saved the tensor,
    forward_frames: tuple[Frame, ...]  # and the calls that made that node
    excerpt: str = field(default="", compare=False)  # the line that holds the message


def read_error(text: str) -> Pasted | None:
    """The first error of gradguard's kinds in the text."""
    text = _NOISE.sub("", text)
    packed = "".join(text.split())
    found = [(match.start(), rule) for rule, words in _RULES.items() if (match := re.search(words, packed))]
    if not found:
        return None
    start, rule = min(found)
    tensor = _TENSOR.search(packed) if rule == "saved-modified" else None
    forward, failed = _FORWARD.search(text), _FAILED_NODE.search(text)
    return Pasted(
        rule,
        _changed(tensor) if tensor else None,
        read_frames(_FORWARD.sub("", text)),
        failed[1] if failed else None,
        read_frames(forward[1]) if forward else (),
        _line_at(text, start),
    )


def _line_at(text: str, offset: int) -> str:
    """The offset does not count white space."""
    for line in text.split("\n"):
        if (offset := offset - len("".join(line.split()))) < 0:
            return line.strip()
    return ""


def _changed(match: re.Match[str]) -> Changed:
    shape = tuple(int(size) for size in match["shape"].split(",") if size)
    node = match["node"] and match["node"].rpartition("::")[2]
    return Changed(match["type"], shape, node, int(match["version"]), int(match["expected"]))


_SYNONYMS = {
    "addmm": "linear",
    "mm": "matmul",
    "bmm": "matmul",
    "convolution": "conv",
    "vectornorm": "norm",
    "truediv": "div",
    "truedivide": "div",
    "threshold": "relu",
    "relu6": "hardtanh",
    "clip": "clamp",
    "indexput": "setitem",
}


def operation_key(name: str) -> str:
    """One spelling for an operation's node, function, in-place method and layer: `ReluBackward1`, `relu_`, `ReLU`."""
    name = re.sub(r"Backward\d*$", "", re.split(r"::|\.", name)[-1])
    name = re.sub(r"^__i(?=add|sub|mul|truediv|pow)", "", name).replace("_", "").lower()
    name = re.sub(r"^(?:native|cudnn|mkldnn|linalg)|[123]d$", "", name)
    return _SYNONYMS.get(name, name)


# Nodes that a kernel makes for a whole layer, by how their keys start.
_RECURRENT = ("LSTM", "GRU", "RNN")
_ATTENTION = ("scaled_dot_product_attention", "MultiheadAttention")
_FUSED = {
    "rnn": _RECURRENT,  # cuDNN's and oneDNN's
    "miopenrnn": _RECURRENT,
    "lstmmps": ("LSTM",),
    "thnnfusedlstmcell": ("LSTMCell",),
    "thnnfusedgrucell": ("GRUCell",),
    **dict.fromkeys(("scaleddotproduct", "attention", "flashattention", "efficientattention"), _ATTENTION),
    "weightnorminterface": ("weight_norm",),
}


def layers_of(node: str) -> tuple[str, ...]:
    key = operation_key(node)
    return next((layers for start, layers in _FUSED.items() if key.startswith(start)), ())


def keys_of(node: str) -> set[str]:
    """The keys of the operations that may have made a node."""
    return set(map(operation_key, (node, *layers_of(node))))
