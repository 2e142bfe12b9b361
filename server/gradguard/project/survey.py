"""A quick look at a file: where it may write, and which of its definitions name which.

Most code holds no write that could matter. This finds the rest from the text, without walking the tree.
"""

from __future__ import annotations

import ast
import re
import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gradguard.interpreter.outline import (
    FunctionNode,
    Outline,
    child_blocks,
    first_line,
    is_main_guard,
    nested_statements,
    root_name,
)
from gradguard.interpreter.unknowns import label_of
from gradguard.project.search_paths import added_paths

# Each starts with a fixed text, which the regular expression engine finds fastest.
_MAY_WRITE = [
    re.compile(pattern)
    for pattern in (
        r"=(?:(?<=[-+*/@%&|^\]]=)|(?<=\] =)|(?<=\bout=)|(?<=\bout =)|(?<=\.data =))(?!=)",
        r"_\((?<!__\()",
        r"\](?:  +|,[^=\n(]*[ \]])=(?!=)",
        r"True\)",
        r"inplace",
        r"max_norm",
        r"def training_step",
        r"operator\.i",
        r"backward\(",
        r"grad\((?<!no_grad\()",
        r"\.step\(",
        r"load_state_dict",
        r"flatten_parameters",
        r"inference_mode",
    )
]
_OTHER_FRAMEWORK = re.compile(r"\n(?:import|from) (?:tensorflow|jax|flax|keras|paddle|mlx)\b")
_CONTAINER = re.compile(r"[\[{]|(dict|list|set|OrderedDict|defaultdict|np\.\w+)\(|f?[\"']")
_ASSIGNMENT = re.compile(r"\n[ \t]+(\w[\w, ]*)(?::[^=\n]+)? = (.{1,80})")
_NOT_A_CALL = re.compile(r"[#`]|>>>|def $|(?<!manual)_$")
_WORD = re.compile(r"[^\W\d]\w*")
_DRIVING = frozenset(
    {"backward", "manual_backward", "grad", "step", "load_state_dict", "flatten_parameters", "inference_mode"}
)
_FLAGGED = re.compile(r"LU6?$|Dropout|dropout|lu6?$|Hard|Mish|Threshold")
_BUILDS = re.compile(r"^__init__$|^_*(make|build|create)_(\w*_)?(layer|stage|block|stem|model|net)s?$")
_MAKES_TENSOR = re.compile(r"torch\.|Parameter|weight|bias")
_NUMBER = re.compile(r"-?[\d.]+ *(#.*)?")
_INITIALISERS = frozenset({"normal_", "zero_", "fill_", "uniform_"})
_NOT_TENSORS = (ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.ListComp, ast.DictComp)


@dataclass(eq=False)
class Unit:
    """A top-level class or function, or a method."""

    name: str
    node: ast.ClassDef | FunctionNode
    _owner: weakref.ref[Unit] | None = None  # a cycle would keep the tree long after its file was let go
    writes: list[ast.stmt] = field(default_factory=list)
    methods: dict[str, Unit] = field(default_factory=dict)

    @property
    def owner(self) -> Unit | None:
        return self._owner() if self._owner else None

    @property
    def top(self) -> Unit:
        return self.owner or self


class Survey:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._assignments: dict[Unit, dict[str, set[str]]] = {}
        self._words: dict[Unit, frozenset[str]] = {}

    @cached_property
    def uses_torch(self) -> bool:
        text = self.outline.source.text
        if "import torch" in text or "from torch" in text:
            return True
        return any(word in text for word in ("torch.", "Tensor", "nn.", ".backward(")) and not _OTHER_FRAMEWORK.search(
            text
        )

    @cached_property
    def added_paths(self) -> list[Path]:
        return added_paths(self.outline) if "sys.path" in self.outline.source.text else []

    @cached_property
    def is_script(self) -> bool:
        """Whether its top level does something, besides defining things."""
        path = self.outline.source.path
        return path.suffix == ".ipynb" or (path.name != "__init__.py" and any(map(_acts, self.outline.tree.body)))

    @cached_property
    def units(self) -> dict[str, Unit]:
        units = {}
        for top in self.outline.tree.body:
            for node in () if is_main_guard(top) else nested_statements(top):
                if isinstance(node, (ast.ClassDef, FunctionNode)):
                    unit = units[node.name] = Unit(node.name, node)
                    for inner in node.body if isinstance(node, ast.ClassDef) else ():
                        if isinstance(inner, FunctionNode):
                            unit.methods.setdefault(inner.name, Unit(inner.name, inner, weakref.ref(unit)))
        return units

    @cached_property
    def writes(self) -> list[ast.stmt]:
        """The statements that may write to a tensor, or drive a backward. Each is also listed in its unit."""
        text, line, position = self.outline.source.text, 1, 0
        found: dict[ast.stmt, bool] = {}
        for start in sorted(match.start() for pattern in _MAY_WRITE for match in pattern.finditer(text)):
            line, position = line + text.count("\n", position, start), start
            for statement in self._statements_at(line):
                if statement not in found:
                    found[statement] = _may_write(statement) and not (
                        self._fills_container(statement) or self._counts(statement)
                    )
        statements = [statement for statement, writes in found.items() if writes]
        for statement in statements:
            if unit := self.unit_at(statement.lineno):
                unit.writes.append(statement)
        return statements

    @cached_property
    def writers(self) -> list[Unit]:
        """The functions and methods that may write, in order. A class counts for its own body."""
        found: list[Unit | None] = []
        for statement in self.writes:
            found.append(unit := self.unit_at(statement.lineno))
            # `Activation = partial(nn.ReLU, inplace=True)` counts for whatever uses it.
            if unit is None and isinstance(statement, ast.Assign) and self.builds_writer(statement):
                for user in self.mentioning(root_name(statement.targets[0]) or "="):
                    user.writes += [] if statement in user.writes else [statement]
                    found.append(user)
        return [unit for unit in dict.fromkeys(found) if unit]

    def builds_writer(self, statement: ast.stmt) -> bool:
        """Whether it makes a layer that will write when it is called, rather than writing itself."""
        text = self.outline.text_of(statement)
        return not isinstance(statement, ast.AugAssign) and ("inplace" in text or "True)" in text) and "F." not in text

    def unit_at(self, line: int) -> Unit | None:
        starts, units = self._by_line
        index = bisect_right(starts, line) - 1
        unit = units[index] if index >= 0 else None
        while unit is not None and line > (unit.node.end_lineno or 0):
            unit = unit.owner
        return unit

    def words(self, unit: Unit) -> frozenset[str]:
        if unit not in self._words:
            self._words[unit] = frozenset(_WORD.findall(self.outline.text_of(unit.node)))
        return self._words[unit]

    def mentioning(self, name: str) -> list[Unit]:
        """The functions and methods whose text holds a name; a class if it is among its bases or attributes."""
        text, line, position = self.outline.source.text, 1, 0
        found: dict[Unit, None] = {}
        for match in re.finditer(rf"{re.escape(name)}\b", text):
            start = match.start()
            line, position = line + text.count("\n", position, start), start
            unit = self.unit_at(line)
            is_word = not (start and (text[start - 1].isalnum() or text[start - 1] in "_`\"'"))
            if unit and is_word and not (unit.name == name and line == unit.node.lineno):
                found[unit] = None
        return list(found)

    def writes_arguments(self, unit: Unit) -> bool:
        """Whether it writes, by name, to what its caller handed it. A class does if calling an instance does."""
        unit = unit.methods.get("forward") or unit.methods.get("__call__") or unit
        if not self.writers or not isinstance(unit.node, FunctionNode):
            return False
        if unit.owner is None and any(map(self.builds_writer, unit.writes)):
            return True
        parameters = {argument.arg for argument in unit.node.args.args + unit.node.args.kwonlyargs} - {"self"}
        return any(not parameters.isdisjoint(_written_names(statement)) for statement in unit.writes)

    def writes_own_state(self, unit: Unit) -> bool:
        """Whether it is a method of a plain object, such as a cache, that writes to what the object holds."""
        if unit.owner is None or "forward" in unit.owner.methods or unit.name == "__init__":
            return False
        writes = (statement for statement in unit.writes if not isinstance(statement, ast.AugAssign))
        return any("self" in _written_names(statement) for statement in writes)

    @cached_property
    def _by_line(self) -> tuple[list[int], list[Unit]]:
        units = [unit for top in self.units.values() for unit in (top, *top.methods.values())]
        units.sort(key=lambda unit: (first_line(unit.node), unit.owner is not None))
        return [first_line(unit.node) for unit in units], units

    def _fills_container(self, statement: ast.stmt) -> bool:
        """`table[key] = value`, in a function that makes `table` a dictionary, a list or an array and nothing else."""
        targets = _item_targets(statement) if isinstance(statement, ast.Assign) else []
        unit = self.unit_at(statement.lineno)
        if len(targets) != 1 or unit is None or not isinstance(held := targets[0].value, ast.Name):
            return False
        values = self._assigned(unit).get(held.id)
        return (
            bool(values)
            and all(map(_CONTAINER.match, values or ()))
            and not any(map(_is_writing, _header_nodes(statement)))
        )

    def _assigned(self, unit: Unit) -> dict[str, set[str]]:
        """By name: how each value that the definition gives it begins. One of several targets gets "?"."""
        if unit not in self._assignments:
            found = self._assignments[unit] = defaultdict(set)
            for targets, value in _ASSIGNMENT.findall(self.outline.text_of(unit.node)):
                names = _WORD.findall(targets)
                for name in names:
                    found[name].add(value if len(names) == 1 else "?")
        return self._assignments[unit]

    def _counts(self, statement: ast.stmt) -> bool:
        """`stride *= 2` where a model is put together, or `seen += 1` after `seen = 0`."""
        unit = self.unit_at(statement.lineno)
        if not isinstance(statement, ast.AugAssign) or unit is None or not isinstance(statement.target, ast.Name):
            return False
        if any(map(_is_writing, _header_nodes(statement))):
            return False
        values = self._assigned(unit).get(statement.target.id, set())
        if _BUILDS.search(unit.name):
            return not any(_MAKES_TENSOR.search(value) for value in values)
        change = statement.value
        is_number = isinstance(change, ast.Constant) or label_of(change) in ("len", "item", "size", "shape", "numel")
        return is_number and bool(values) and all(_NUMBER.fullmatch(value) for value in values)

    def _statements_at(self, line: int) -> Iterator[ast.stmt]:
        pending = [self.outline.tree.body]
        while pending:
            block = pending.pop()
            index = bisect_right(block, line, key=first_line) - 1
            while index >= 0 and line <= (block[index].end_lineno or 0):
                statement, index = block[index], index - 1
                if hasattr(statement, "body") or hasattr(statement, "cases"):
                    pending += child_blocks(statement)
                if line < first_line((getattr(statement, "body", None) or [statement])[0]) or not hasattr(
                    statement, "body"
                ):
                    yield statement


def trains(text: str) -> bool:
    for word in ("backward(", "autograd.grad(", *([".fit("] if "lightning" in text else [])):
        at = text.find(word)
        while at >= 0:
            before = text[text.rfind("\n", 0, at) + 1 : at]
            if not _NOT_A_CALL.search(before):
                return True
            at = text.find(word, at + 1)
    return False


def _acts(statement: ast.stmt) -> bool:
    if is_main_guard(statement) or isinstance(statement, (ast.For, ast.While, ast.With, ast.AugAssign)):
        return True
    if isinstance(statement, (ast.If, ast.Try)):
        return any(_acts(inner) for block in child_blocks(statement) for inner in block)
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        return True
    value = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
    declares = ("get_logger", "getLogger", "TypeVar", "namedtuple", "compile", "OrderedDict", "partial")
    return isinstance(value, ast.Call) and label_of(value) not in declares


def _header_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, (ast.stmt, ast.ExceptHandler, ast.match_case, ast.arguments)):
            yield from ast.walk(child)


def _item_targets(statement: ast.Assign) -> list[ast.Subscript]:
    targets = [inner for target in statement.targets for inner in getattr(target, "elts", [target])]
    return [target for target in targets if isinstance(target, ast.Subscript) and not _is_text(target.slice)]


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _may_write(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AugAssign):
        return not (isinstance(statement.value, _NOT_TENSORS) or _is_text(statement.value))
    if isinstance(statement, ast.Assign):
        if _item_targets(statement) and not (isinstance(statement.value, _NOT_TENSORS) or _is_text(statement.value)):
            return True
        if any(isinstance(target, ast.Attribute) and target.attr == "data" for target in statement.targets):
            return True
    if isinstance(statement, FunctionNode) and statement.name == "training_step":
        return True
    if isinstance(statement, FunctionNode):
        defaults = zip(reversed(statement.args.args), reversed(statement.args.defaults), strict=False)
        return any("inplace" in name.arg and getattr(default, "value", None) is True for name, default in defaults)
    return any(map(_is_writing, _header_nodes(statement)))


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
    flagged = node.args and getattr(node.args[-1], "value", None) is True and _FLAGGED.search(name)
    return name in _DRIVING or bool(flagged)


def _written_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.AugAssign):
        return [root_name(statement.target)]
    targets: list[ast.AST] = list(_item_targets(statement)) if isinstance(statement, ast.Assign) else []
    for node in _header_nodes(statement):
        if isinstance(node, ast.Call) and _is_writing(node) and label_of(node).endswith("_"):
            targets.append(node.func)
        elif isinstance(node, ast.Call) and any(map(_is_writing, node.keywords)):
            targets += node.args[:1]
    return [root_name(target) for target in targets]
