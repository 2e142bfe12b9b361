"""What the syntax of one statement shows: whether it may write to a tensor, or drive a backward."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gradguard.interpreter.outline import FunctionNode, root_name
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import priors, table

# They preselect lines, and the tree decides. Each starts with a fixed text, which is found fastest.
_MAY_WRITE = [
    re.compile(pattern)
    for pattern in (
        r"=(?:(?<=[-+*/@%&|^\]]=)|(?<=\] =)|(?<=\bout=)|(?<=\bout =)|(?<=\.data =)|(?<=\.data=))(?!=)",
        r"_ *\((?<!__\()",
        r"\](?:  +|,[^=\n(]*[ \]])=(?!=)",
        r"True,?\s*\)",
        r"inplace",
        r"max_norm",
        r"def training_step",
        r"operator\.i",
        r"backward *\(",
        r"grad *\((?<!no_grad\()",
        r"\.step *\(",
        r"load_state_dict",
        r"flatten_parameters",
        r"inference_mode",
    )
]
BACKWARDS = frozenset({"backward", "manual_backward"})
_DIFFERENTIATING = frozenset(
    {"gradcheck", "gradgradcheck", "grad_and_value", "jacrev", "jacobian", "hessian", "vjp", "vhp", "hvp"}
)
_DRIVING = BACKWARDS | _DIFFERENTIATING | {"grad", "step", "load_state_dict", "flatten_parameters", "inference_mode"}
_DIFFERENTIATES = re.compile(rf"\b(?:grad|{'|'.join(sorted(_DIFFERENTIATING))})\(")
_INITIALISERS = frozenset({"normal_", "zero_", "fill_", "uniform_"})
_NOT_TENSORS = (ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.ListComp, ast.DictComp)


def suspect_offsets(text: str) -> list[int]:
    patterns = [*_MAY_WRITE, _DIFFERENTIATES] if may_differentiate(text) else _MAY_WRITE
    return sorted(match.start() for pattern in patterns for match in pattern.finditer(text))


def may_differentiate(text: str) -> bool:
    """Other libraries have functions of these names too."""
    return ("autograd" in text or "torch.func" in text or "import func" in text) and bool(_DIFFERENTIATES.search(text))


def header_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    """Its own expressions, without the statements within it."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, (ast.stmt, ast.ExceptHandler, ast.match_case, ast.arguments)):
            yield from ast.walk(child)


def item_targets(statement: ast.Assign) -> list[ast.Subscript]:
    targets = [inner for target in statement.targets for inner in getattr(target, "elts", [target])]
    return [target for target in targets if isinstance(target, ast.Subscript) and not _is_text(target.slice)]


def may_write(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AugAssign) and not is_no_tensor(statement.value):
        return True
    if isinstance(statement, ast.Assign):
        if item_targets(statement) and not is_no_tensor(statement.value):
            return True
        if any(isinstance(target, ast.Attribute) and target.attr == "data" for target in statement.targets):
            return True
    if isinstance(statement, FunctionNode):
        defaults = zip(reversed(statement.args.args), reversed(statement.args.defaults), strict=False)
        return statement.name == "training_step" or any(
            priors.opts_into_writing(name.arg) and getattr(default, "value", None) is True for name, default in defaults
        )
    return calls_writer(statement)


def calls_writer(statement: ast.stmt) -> bool:
    return any(map(_is_writing, header_nodes(statement)))


def drives(statement: ast.stmt) -> bool:
    """Whether it runs a backward or changes weights, whose outcome hangs on the rest of a training step."""
    if isinstance(statement, FunctionNode):
        return statement.name == "training_step"
    return any(isinstance(node, ast.Call) and label_of(node) in _DRIVING for node in header_nodes(statement))


def only_loads(statement: ast.stmt) -> bool:
    calls = {label_of(node) for node in header_nodes(statement) if isinstance(node, ast.Call)}
    return calls & _DRIVING == {"load_state_dict"}


def builds_writer(statement: ast.stmt) -> bool:
    """Whether it makes a layer that will write when it is called, rather than writing itself."""
    if isinstance(statement, FunctionNode):
        return statement.name != "training_step"
    for node in header_nodes(statement):
        if isinstance(node, ast.Constant) and node.value == "inplace":
            return True
        if isinstance(node, ast.Call) and (_is_flagged(node) or any(map(_asks_in_place, node.keywords))):
            return not table.operation(f"torch.nn.functional.{label_of(node)}")
    return False


def backward_calls(statement: ast.stmt) -> list[ast.Call]:
    return [node for node in header_nodes(statement) if isinstance(node, ast.Call) and _is_backward(node)]


def written_names(statement: ast.stmt) -> list[str]:
    """The variables through which it writes, or whose graph or weights it drives."""
    if isinstance(statement, ast.AugAssign):
        return [root_name(statement.target)]
    targets: list[ast.AST] = list(item_targets(statement)) if isinstance(statement, ast.Assign) else []
    for node in header_nodes(statement):
        if isinstance(node, ast.Call) and _is_writing(node) and label_of(node).endswith("_"):
            targets.append(node.func)
        elif isinstance(node, ast.Call) and any(map(_is_writing, node.keywords)):
            targets += node.args[:1]
    return [root_name(target) for target in targets]


def is_no_tensor(value: ast.expr) -> bool:
    return isinstance(value, _NOT_TENSORS) or _is_text(value)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _is_backward(call: ast.Call) -> bool:
    if label_of(call) in _DIFFERENTIATING:
        return True
    if not isinstance(call.func, ast.Attribute):
        return False
    return call.func.attr in BACKWARDS or (
        call.func.attr == "grad" and label_of(call.func.value) in ("autograd", "func")
    )


def _asks_in_place(keyword: ast.keyword) -> bool:
    return keyword.arg == "inplace" and _is_writing(keyword)


def _is_flagged(call: ast.Call) -> bool:
    """`nn.ReLU(True)`: the table says which callables take `inplace`."""
    if not call.args or getattr(call.args[-1], "value", None) is not True:
        return False
    layer, function = table.layer(label_of(call)), table.operation(f"torch.nn.functional.{label_of(call)}")
    signature = layer.constructor if layer else function.signature if function else None
    return signature is not None and "inplace" in signature.keywords


def _is_writing(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg in ("out", "inplace", "max_norm") and getattr(node.value, "value", True) not in (False, None)
    if isinstance(node, ast.Constant):
        return node.value == "inplace"
    if isinstance(node, ast.Attribute):
        return node.attr in ("iadd", "isub", "imul", "itruediv")
    if not isinstance(node, ast.Call):
        return False
    name = label_of(node)
    if name.endswith("_"):
        # Initialisers run without grad, so they fail only after a forward, which takes a driver.
        receiver = label_of(node.func.value) if isinstance(node.func, ast.Attribute) else ""
        initialises = receiver == "init" or (receiver == "data" and name in _INITIALISERS) or name == "trunc_normal_"
        return not (name.endswith("__") or name in ("requires_grad_", "clip_grad_norm_") or initialises)
    return name in _DRIVING or _is_flagged(node)
