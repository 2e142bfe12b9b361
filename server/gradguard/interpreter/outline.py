"""What a module's top level binds, so that only the statements behind a name need to run."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from gradguard.source.text import Source

Origin = Literal["project", "package", "stub"]
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_YIELD = re.compile(r"\byield\b")


class Vocabulary(NamedTuple):
    """What a piece of code speaks of. Comments and docstrings are no part of it."""

    names: frozenset[str]  # of variables, attributes and keywords
    calls: frozenset[str]  # the last name of each thing that is called
    syntax: frozenset[type[ast.AST]]
    statements: int


class Outline:
    """A parsed file. Runs share it and never change it."""

    def __init__(self, source: Source, origin: Origin) -> None:
        self.source, self.origin = source, origin
        self.tree = source.parse()
        self._generators: dict[ast.AST, bool] = {}
        self._texts: dict[ast.AST, str] = {}
        self._vocabularies: dict[ast.AST, Vocabulary] = {}

    def text_of(self, node: ast.stmt | ast.expr) -> str:
        """The whole lines that a node spans, decorators included."""
        if node not in self._texts:
            self._texts[node] = "\n".join(self.source.lines[first_line(node) - 1 : node.end_lineno])
        return self._texts[node]

    def vocabulary(self, node: ast.AST) -> Vocabulary:
        if node not in self._vocabularies:
            self._vocabularies[node] = _vocabulary(node)
        return self._vocabularies[node]

    def mentioning(self, key: str) -> list[ast.stmt]:
        """The top-level statements that could register a key: they hold it, or their file is named for it."""
        wanted = folded(key)
        if wanted == folded(self.source.path.stem):
            return self.tree.body
        return [top for top in self.tree.body if wanted in folded(self.text_of(top))]

    def is_generator(self, node: FunctionNode | ast.Lambda) -> bool:
        known = self._generators.get(node)
        if known is None:
            known = self._generators[node] = bool(_YIELD.search(self.text_of(node))) and any(
                isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in own_nodes(node)
            )
        return known

    @cached_property
    def functions(self) -> dict[str, list[FunctionNode]]:
        """Its top-level functions and its methods, by name."""
        found = defaultdict(list)
        for top in self.tree.body:
            for node in top.body if isinstance(top, ast.ClassDef) else [top]:
                if isinstance(node, FunctionNode):
                    found[node.name].append(node)
        return dict(found)

    @cached_property
    def binders(self) -> dict[str, list[tuple[ast.stmt, ast.stmt]]]:
        """By name: each (top-level statement, statement within it) that binds or changes it. "*" holds star imports."""
        found = defaultdict(list)
        for top in self.tree.body:
            if not is_main_guard(top):
                for statement in nested_statements(top):
                    for name in _touched(statement):
                        found[name].append((top, statement))
        self._add_registrations(found)
        return dict(found)

    def _add_registrations(self, found: dict[str, list[tuple[ast.stmt, ast.stmt]]]) -> None:
        """`@register` fills whichever table its definition mentions."""
        tables = [
            name
            for name, binders in found.items()
            if isinstance(first := binders[0][1], (ast.Assign, ast.AnnAssign))
            and isinstance(first.value, (ast.Dict, ast.Call))
        ]
        for top in self.tree.body:
            for decorator in getattr(top, "decorator_list", ()):
                name = root_name(decorator)
                definition = found[name][0][1] if name in found else None
                if isinstance(definition, ast.ClassDef) and isinstance(
                    getattr(decorator, "func", decorator), ast.Attribute
                ):
                    found[name].append((top, top))  # a class that is its own table
                names = self.vocabulary(definition).names if isinstance(definition, ast.FunctionDef) else ()
                for table in tables:
                    if table == name or (table in names and _fills(definition, table)):
                        found[table].append((top, top))


def _vocabulary(root: ast.AST) -> Vocabulary:
    names, calls, syntax, statements = set(), set(), set(), 0
    for node in ast.walk(root):
        syntax.add(type(node))
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Call):
            calls.add(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))
            names.update(keyword.arg for keyword in node.keywords if keyword.arg)
        elif isinstance(node, ast.stmt):
            statements += not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    return Vocabulary(frozenset(names), frozenset(calls), frozenset(syntax), statements)


def _fills(definition: ast.AST | None, table: str) -> bool:
    statements = (node for node in ast.walk(definition) if isinstance(node, ast.stmt)) if definition else ()
    return any(table in _touched(statement) for statement in statements)


def folded(text: str) -> str:
    """Registries respell names: `FooNet` is also `foo_net` and `foo-net`."""
    return text.lower().replace("_", "").replace("-", "")


def first_line(node: ast.stmt | ast.expr) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else node.lineno


def is_main_guard(node: ast.stmt) -> bool:
    test = node.test if isinstance(node, ast.If) else None
    return isinstance(test, ast.Compare) and "__name__" in (root_name(test.left), root_name(test.comparators[0]))


def root_name(node: ast.AST) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def child_blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    yield getattr(node, "body", [])
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body
    yield getattr(node, "orelse", [])
    yield getattr(node, "finalbody", [])


def nested_statements(node: ast.stmt) -> Iterator[ast.stmt]:
    """A statement and those within it that run in the same scope."""
    pending = [node]
    while pending:
        statement = pending.pop()
        yield statement
        if hasattr(statement, "body") and not isinstance(statement, (FunctionNode, ast.ClassDef)):
            pending += reversed([inner for block in child_blocks(statement) for inner in block])


def own_nodes(function: FunctionNode | ast.Lambda) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (FunctionNode, ast.Lambda, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)


def _touched(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (FunctionNode, ast.ClassDef)):
        return [statement.name]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, (ast.AnnAssign, ast.AugAssign)):
        targets = [statement.target]
    elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        targets = [call.func] if isinstance(call.func, ast.Attribute) else []
    else:
        return []
    flat = [
        inner
        for target in targets
        for inner in (target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target])
    ]
    return [name for target in flat if (name := root_name(target))]
