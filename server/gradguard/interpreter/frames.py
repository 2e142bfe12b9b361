"""Where the interpreter is: scopes, calls, loop passes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gradguard.interpreter.conditions import FALSE, TRUE, Cond

if TYPE_CHECKING:
    from gradguard.interpreter.functions import Function
    from gradguard.interpreter.modules import Module
    from gradguard.interpreter.values import Value


class Frame:
    """One scope: a module's, a class body's, a call's or a comprehension's."""

    __slots__ = (
        "broke",
        "called_from",
        "continued",
        "declared",
        "depth",
        "function",
        "live",
        "module",
        "names",
        "on_yield",
        "parent",
        "returns",
        "started",
        "toll",
    )

    def __init__(self, module: Module, parent: Frame | None, live: Cond, started: int) -> None:
        self.module, self.parent, self.started = module, parent, started
        self.live = live  # the paths on which its names can still be read
        self.names: dict[str, Value] = {}
        self.declared: dict[str, Frame] | None = None  # global and nonlocal names
        self.function: Function | None = None
        self.called_from: Site | None = None
        self.depth = 0
        self.toll: tuple[int, int] | None = None  # of a call: the run's training progress and folds when it began
        self.returns: list[tuple[Cond, Value]] = []
        self.broke = self.continued = FALSE
        self.on_yield: Callable[[Value], None] | None = None


class Pass(NamedTuple):
    """One pass of a loop, which stands for `weight` passes of the real one."""

    loop: ast.AST
    started: int  # when the loop did
    weight: int
    outer: Pass | None
    breadth: int  # how many passes the loops around here make together
    is_last: bool = False
    assumed: bool = False  # the code does not show how many passes the loop makes


class Site(NamedTuple):
    frame: Frame
    node: ast.AST
    time: int
    loop_pass: Pass | None
    path: Cond = TRUE


class Fork(NamedTuple):
    """Options decided a test, or picked from a table. Another launch could go another way."""

    site: Site
    options: frozenset[str]
    skipped: tuple[ast.AST, ...]  # the code that did not run because of it
    keys: tuple[str, ...] = ()  # the table's other keys
    taken: tuple[ast.AST, ...] = ()  # the code that ran instead


class Binding(NamedTuple):
    """A value was given a name, or put into an object."""

    site: Site
    target: ast.AST | None
    value: Value


@dataclass(slots=True)
class SideCall:
    """A call into another file that was handed no tensor: logging, checks, bookkeeping, or else a factory."""

    deadline: int
    progress: Callable[[], int]
    started_at: int


class Abandoned(Exception):
    """A call is given up: it has run long without getting anywhere."""

    def __init__(self, call: SideCall | Frame) -> None:
        self.call = call


class OutOfBudget(Exception):
    """The run has done as much work as one entry point may."""


@dataclass(slots=True)
class Handler:
    """An `except` clause that is waiting."""

    names: frozenset[str] | None  # None catches everything
    frame: Frame
    caught: Cond = FALSE
