"""Facts from a file's tree: where it may write, which of its definitions train, and which name which.

Most code holds no write that could matter. Searching the text finds the lines worth a look, so that
little of the tree is walked.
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
    Vocabulary,
    child_blocks,
    first_line,
    is_main_guard,
    nested_statements,
    root_name,
)
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries import priors
from gradguard.project import writes
from gradguard.project.search_paths import added_paths

_OTHER_FRAMEWORKS = frozenset({"tensorflow", "jax", "flax", "keras", "paddle", "mlx"})
_MAKE_A_GRAPH = frozenset(["requires_grad", "requires_grad_", "Parameter", "backward", "grad", "optim"])
_SIGNS_OF_TORCH = frozenset({"torch", "Tensor", "nn", "backward"})
_CONTAINERS = frozenset({"dict", "list", "set", "OrderedDict", "defaultdict"})
_COUNTS = frozenset({"len", "item", "size", "shape", "numel"})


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

    @property
    def lines(self) -> range:
        return lines_of(self.node)


def lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


class Survey:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._assignments: dict[Unit, dict[str, list[ast.expr | None]]] = {}

    @property
    def path(self) -> Path:
        return self.outline.source.path

    @cached_property
    def uses_torch(self) -> bool:
        """It imports torch or, as a pasted fragment or a star import may, only uses its names."""
        text = self.outline.source.text
        if not any(sign in text for sign in _SIGNS_OF_TORCH):
            return False
        imported = {
            name.partition(".")[0]
            for top in self.outline.tree.body
            for node in nested_statements(top)
            for name in _imported_modules(node)
        }
        if "torch" in imported:
            return True
        return imported.isdisjoint(_OTHER_FRAMEWORKS) and any(map(self._speaks_of, _SIGNS_OF_TORCH))

    @cached_property
    def added_paths(self) -> list[Path]:
        return added_paths(self.outline) if "sys.path" in self.outline.source.text else []

    @cached_property
    def is_script(self) -> bool:
        """Whether its top level does something, besides defining things."""
        return self.path.suffix == ".ipynb" or (
            self.path.name != "__init__.py" and any(map(_acts, self.outline.tree.body))
        )

    @cached_property
    def has_graph_at_top(self) -> bool:
        code = (top for top in self.outline.tree.body if not isinstance(top, (ast.ClassDef, FunctionNode)))
        return any(not _MAKE_A_GRAPH.isdisjoint(self.outline.vocabulary(top).names) for top in code)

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
        statements = [
            statement
            for statement in self._statements_near(writes.suspect_offsets(self.outline.source.text))
            if writes.may_write(statement) and not (self._fills_container(statement) or self._counts(statement))
        ]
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
            if unit is None and isinstance(statement, ast.Assign) and writes.builds_writer(statement):
                for user in self.mentioning(root_name(statement.targets[0]) or "="):
                    user.writes += [] if statement in user.writes else [statement]
                    found.append(user)
        return [unit for unit in dict.fromkeys(found) if unit]

    @cached_property
    def backwards(self) -> list[ast.Call]:
        text = self.outline.source.text
        worth_a_look = "backward" in text or writes.may_differentiate(text)
        return [call for statement in self.writes for call in writes.backward_calls(statement)] if worth_a_look else []

    @cached_property
    def trainers(self) -> list[Unit]:
        """The functions and methods that reach a backward, by themselves or through the file's others."""
        found = list(dict.fromkeys(filter(None, (self.unit_at(call.lineno) for call in self.backwards))))
        for unit in found:  # it grows as it goes
            callers = (user for user in self.mentioning(unit.name) if unit.name in self.vocabulary(user).calls)
            found += [user for user in callers if user not in found and unit.owner in (None, user.owner)]
        return found

    def unit_at(self, line: int) -> Unit | None:
        starts, units = self._by_line
        index = bisect_right(starts, line) - 1
        unit = units[index] if index >= 0 else None
        while unit is not None and line > (unit.node.end_lineno or 0):
            unit = unit.owner
        return unit

    def vocabulary(self, unit: Unit) -> Vocabulary:
        return self.outline.vocabulary(unit.node)

    def mentioning(self, name: str) -> list[Unit]:
        """The functions and methods whose code holds a name; a class if it is among its bases or attributes."""
        found = (self.unit_at(statement.lineno) for statement in self._statements_naming(name))
        return [unit for unit in dict.fromkeys(found) if unit]

    def calls_of(self, name: str) -> list[ast.Call]:
        """Of a function, class or method of this name."""
        nodes = (node for statement in self._statements_naming(name) for node in writes.header_nodes(statement))
        return [node for node in nodes if isinstance(node, ast.Call) and label_of(node.func) == name]

    def writes_arguments(self, unit: Unit) -> bool:
        """Whether it writes, by name, to what its caller handed it. A class does if calling an instance does."""
        unit = unit.methods.get("forward") or unit.methods.get("__call__") or unit
        if not self.writers or not isinstance(unit.node, FunctionNode):
            return False
        if unit.owner is None and any(map(writes.builds_writer, unit.writes)):
            return True
        parameters = {argument.arg for argument in unit.node.args.args + unit.node.args.kwonlyargs} - {"self"}
        return any(not parameters.isdisjoint(writes.written_names(statement)) for statement in unit.writes)

    def writes_own_state(self, unit: Unit) -> bool:
        """Whether it is a method of a plain object, such as a cache, that writes to what the object holds."""
        if unit.owner is None or "forward" in unit.owner.methods or unit.name == "__init__":
            return False
        stores = (statement for statement in unit.writes if not isinstance(statement, ast.AugAssign))
        return any("self" in writes.written_names(statement) for statement in stores)

    def statements_at(self, line: int) -> Iterator[ast.stmt]:
        """The simple statements on a line, and the compound one whose header is."""
        pending = [self.outline.tree.body]
        while pending:
            block = pending.pop()
            index = bisect_right(block, line, key=first_line) - 1
            while index >= 0 and line <= (block[index].end_lineno or 0):
                statement, index = block[index], index - 1
                if hasattr(statement, "body") or hasattr(statement, "cases"):
                    pending += child_blocks(statement)
                body = getattr(statement, "body", None)
                if not body or line < first_line(body[0]) or line == statement.lineno:
                    yield statement

    def _statements_near(self, offsets: list[int]) -> list[ast.stmt]:
        text, line, position = self.outline.source.text, 1, 0
        lines: dict[int, None] = {}
        for start in offsets:
            line, position = line + text.count("\n", position, start), start
            lines[line] = None
        return list(dict.fromkeys(statement for line in lines for statement in self.statements_at(line)))

    def _statements_naming(self, name: str) -> Iterator[ast.stmt]:
        offsets = [match.start() for match in re.finditer(rf"{re.escape(name)}\b", self.outline.source.text)]
        for statement in self._statements_near(offsets):
            signature = ast.walk(statement.args) if isinstance(statement, FunctionNode) else ()
            nodes = (node for part in (writes.header_nodes(statement), signature) for node in part)
            if any(getattr(node, "id", None) == name or getattr(node, "attr", None) == name for node in nodes):
                yield statement

    def _speaks_of(self, name: str) -> bool:
        return next(self._statements_naming(name), None) is not None

    @cached_property
    def _by_line(self) -> tuple[list[int], list[Unit]]:
        units = [unit for top in self.units.values() for unit in (top, *top.methods.values())]
        units.sort(key=lambda unit: (first_line(unit.node), unit.owner is not None))
        return [first_line(unit.node) for unit in units], units

    def _fills_container(self, statement: ast.stmt) -> bool:
        """`table[key] = value`, in a function that makes `table` a dictionary, a list or an array and nothing else."""
        targets = writes.item_targets(statement) if isinstance(statement, ast.Assign) else []
        unit = self.unit_at(statement.lineno)
        if len(targets) != 1 or unit is None or not isinstance(held := targets[0].value, ast.Name):
            return False
        values = self._assigned(unit).get(held.id)
        return bool(values and all(map(_is_container, values))) and not writes.calls_writer(statement)

    def _counts(self, statement: ast.stmt) -> bool:
        """`stride *= 2` where a model is put together, or `seen += 1` after `seen = 0`."""
        unit = self.unit_at(statement.lineno)
        if not isinstance(statement, ast.AugAssign) or unit is None or not isinstance(statement.target, ast.Name):
            return False
        if writes.calls_writer(statement):
            return False
        values, change = self._assigned(unit).get(statement.target.id, []), statement.value
        if priors.builds_model(unit.name):
            return not any(value and priors.makes_tensor(self.outline.vocabulary(value).names) for value in values)
        is_number = isinstance(change, ast.Constant) or label_of(change) in _COUNTS
        return is_number and bool(values) and all(isinstance(value, ast.Constant) for value in values)

    def _assigned(self, unit: Unit) -> dict[str, list[ast.expr | None]]:
        """By name: each value that the definition gives it. One of several targets gets None."""
        if unit not in self._assignments:
            found = self._assignments[unit] = defaultdict(list)
            for node in (node for statement in unit.node.body for node in nested_statements(statement)):
                if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        for part in getattr(target, "elts", [target]):
                            if isinstance(part, ast.Name):
                                found[part.id].append(node.value if part is target else None)
        return self._assignments[unit]


def _imported_modules(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []


def _is_container(value: ast.expr | None) -> bool:
    if isinstance(value, ast.BinOp):
        return _is_container(value.left)
    if isinstance(value, ast.Call):
        return label_of(value) in _CONTAINERS or root_name(value) in ("np", "numpy")
    return value is not None and writes.is_no_tensor(value) and not isinstance(value, ast.Tuple)


def _acts(top: ast.stmt) -> bool:
    return any(map(_acts_itself, nested_statements(top)))


def _acts_itself(statement: ast.stmt) -> bool:
    if is_main_guard(statement) or isinstance(statement, (ast.For, ast.While, ast.With, ast.AugAssign)):
        return True
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        return True
    value = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
    declares = ("get_logger", "getLogger", "TypeVar", "namedtuple", "compile", "OrderedDict", "partial")
    return isinstance(value, ast.Call) and label_of(value) not in declares
