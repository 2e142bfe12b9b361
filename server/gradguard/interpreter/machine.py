"""The state of one run of the interpreter, and what the libraries must answer."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from gradguard.interpreter.choices import choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond, Logic, OutOfBudget, Variable, VariableKind
from gradguard.interpreter.expressions import EVALUATORS
from gradguard.interpreter.frames import Abandoned, Binding, Frame, Handler, Pass, SideCall, Site
from gradguard.interpreter.functions import Function
from gradguard.interpreter.gaps import Gap, GapKind
from gradguard.interpreter.modules import Loader, Location, Module
from gradguard.interpreter.objects import Class
from gradguard.interpreter.statements import EXECUTORS
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import LONG, NONE, Args, Const, Value

POLL_EVERY = 300
_EXCEPTION_BASES = {"KeyError": "LookupError", "IndexError": "LookupError", "ModuleNotFoundError": "ImportError"}


class Libraries(Protocol):
    """What the interpreter asks of the models of other people's code."""

    def models(self, name: str, installed: bool = False) -> bool:
        """Whether a model replaces this top-level module: always, or where it is not the project's own."""

    def module(self, m: Machine, name: str) -> Value: ...

    def builtin(self, m: Machine, name: str) -> Value | None: ...

    def builtin_attribute(self, m: Machine, value: Value, name: str) -> Value: ...

    def constant_attribute(self, m: Machine, value: Const, name: str) -> Value: ...

    def attribute(self, m: Machine, value: Value, name: str) -> Value | None:
        """Of a choice or an unknown, where the name shows what it is."""

    def recognise(self, m: Machine, value: Unknown, use: Value | str, stored: Value | None = None) -> Value | None:
        """What an unknown must be, given that it is used with this subscript or attribute."""

    def annotated(self, m: Machine, value: Value, annotation: ast.expr) -> Value:
        """The value, given that it has this annotation."""

    def instance_of(self, m: Machine, value: Unknown, cls: Class) -> Cond | None: ...

    def operate(self, m: Machine, operator: str, left: Value, right: Value | None) -> Value | None: ...

    def update(self, m: Machine, operator: str, left: Value, right: Value) -> Value | None: ...

    def unknown_call(self, m: Machine, callee: Unknown, args: Args) -> Value: ...

    def unfollowed_call(self, m: Machine, callee: Unknown, args: Args) -> Value: ...

    def expose(self, m: Machine, gap: Gap, values: Iterable[Value]) -> None:
        """The gap touches whatever these values hold."""

    def side_call_steps(self, m: Machine, function: Function, args: Args) -> int | None:
        """How long a call into another file may run without progress. None if it is handed something followed."""

    def mentions_milestone(self, code: str) -> bool: ...

    def progress(self) -> int:
        """Moves whenever something that is being followed happens."""

    def default_modes(self) -> AbstractContextManager[None]:
        """The modes in which a module's top level runs."""


class Machine:
    def __init__(self, module: Module, loader: Loader, libraries: Libraries, logic: Logic, budget: int) -> None:
        self.loader, self.libraries, self.logic, self.budget = loader, libraries, logic, budget
        self.home = module
        self.modules: dict[Path, Value] = {module.outline.source.path: module}
        self.initialised: set[Module] = set()
        self.frame = module.frame
        self.node: ast.AST = module.outline.tree
        self.path: Cond = TRUE  # the paths that get here
        self.loop_pass: Pass | None = None
        self.steps = 0
        self.short_loop = 3  # a loop of at most this many passes runs as it is
        self.expected_length: int | None = None  # while the right side of `a, b, c = ...` is evaluated
        self.assigning: ast.Subscript | None = None  # the target, while an item is assigned
        self.milestones = 0  # libraries count events, such as a backward, that earn a loop one more pass
        self.side_call: SideCall | None = None
        self.abandoned: set[tuple[ast.AST, ast.AST]] = set()  # each function, with the call of it
        self.side_call_steps = 250
        self.handlers: list[list[Handler]] = []
        self.throws = 0
        self.raised: Cond = FALSE  # paths that raised, uncaught, and have not been rejoined
        self.dead: list[Cond] = []  # all paths that raised: nothing on them is reported
        self.bindings: list[Binding] = []
        self.tests: list[tuple[Site, Cond]] = []  # those that were not decided
        self.forced: list[Cond] = []  # those that were taken to be false, to keep conditions small
        self.visited: dict[ast.AST, Module] = {}  # the functions that were called
        self.gaps: list[Gap] = []
        self.unknowns: Counter[str] = Counter()
        self.poll: Callable[[], None] = lambda: None
        self.in_project: Callable[[Location], bool] = lambda location: True
        self._next_poll = 0
        self._phases: dict[tuple[Value, bool], Unknown] = {}

    def evaluate(self, node: ast.expr) -> Value:
        self.steps += 1
        evaluator = EVALUATORS.get(type(node))
        return evaluator(self, node) if evaluator else self.plain()

    def evaluate_in(self, frame: Frame, node: ast.expr) -> Value:
        return self.isolated(lambda: self.evaluate(node), frame)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.path:
                return
            self.tick()
            self.node = statement
            if executor := EXECUTORS.get(type(statement)):
                executor(self, statement)

    def tick(self) -> None:
        self.steps += 1
        if self.side_call is not None and self.steps > self.side_call.deadline:
            if self.libraries.progress() == self.side_call.progress:
                raise Abandoned
            self.side_call = None
        if self.steps > self._next_poll:
            self._next_poll = self.steps + POLL_EVERY
            self.poll()
            if self.steps > self.budget:
                raise OutOfBudget

    def isolated(self, work: Callable[[], Value], frame: Frame | None = None) -> Value:
        """Do something that really happened earlier, whatever path, loop or `try` we are in now."""
        state = self.frame, self.node, self.path, self.loop_pass, self.handlers, self.raised, self.expected_length
        dead, side_call, started = len(self.dead), self.side_call, self.steps
        self.side_call = None
        self.frame, self.path, self.loop_pass = frame or self.frame, TRUE, None
        self.handlers, self.expected_length = [], None
        try:
            with self.libraries.default_modes():
                return work()
        finally:
            self.frame, self.node, self.path, self.loop_pass, self.handlers, self.raised, self.expected_length = state
            del self.dead[dead:]
            self.side_call = side_call
            if side_call is not None:
                side_call.deadline += self.steps - started

    @contextmanager
    def under(self, cond: Cond) -> Iterator[Cond]:
        """Go on only where `cond` holds, then come back. Gives the narrowed path, which may be FALSE."""
        entry, self.path = self.path, self.logic.both(self.path, cond)
        try:
            yield self.path
        finally:
            self.path = entry

    @contextmanager
    def at(self, node: ast.AST, frame: Frame | None = None) -> Iterator[None]:
        """Act as if at another place in the code, then come back."""
        position = self.frame, self.node
        self.frame, self.node = frame or self.frame, node
        try:
            yield
        finally:
            self.frame, self.node = position

    def gap(self, kind: GapKind, reason: str, touches: Iterable[Value] = ()) -> Gap:
        """Record a loss of knowledge here, on the current path."""
        gap = Gap(kind, reason, self.here(), self.path)
        self.gaps.append(gap)
        self.libraries.expose(self, gap, touches)
        return gap

    def here(self) -> Site:
        # The hottest line of a run: this skips the named tuple's own constructor.
        return tuple.__new__(Site, (self.frame, self.node, self.steps, self.loop_pass))

    def note_binding(self, target: ast.AST | None, value: Value) -> None:
        if not isinstance(value, Const):
            self.bindings.append(Binding(self.here(), target, value))

    def stored(self, new: Value, old: Value | None, live: Cond) -> Value:
        """What a place holds after `new` is stored there on the current path only."""
        if old is None or self.path == live:
            return new
        elsewhere = self.logic.without(live, self.path)
        return choose(self, [(self.path, new), (elsewhere, old)]) if elsewhere else new

    def unknown(self, reason: str, sources: tuple[Value, ...] = (), plain: bool = False) -> Unknown:
        if not plain:
            self.unknowns[reason] += 1
        return Unknown(reason, self.here(), sources, plain)

    def plain(self) -> Unknown:
        """A number, a string or the like, whose value does not matter."""
        return Unknown("a plain value", None, (), True)

    def phase(self, owner: Value, plain: bool = True) -> Unknown:
        """An unknown that belongs to a value, and keeps the answers about it the same."""
        if (owner, plain) not in self._phases:
            self._phases[owner, plain] = self.unknown("an object that was not followed", plain=plain)
        return self._phases[owner, plain]

    def undecided(self, kind: VariableKind = "branch", text: str = "") -> Cond:
        return self.logic.fresh(Variable(kind, text, self.here()))

    def decided(self, test: Cond) -> Cond:
        """TRUE or FALSE where the path decides a test, or has so many conditions that one arm must do."""
        logic = self.logic
        if not logic.meets(self.path, test):
            return FALSE
        if logic.implies(self.path, test):
            return TRUE
        if not logic.is_large(logic.both(self.path, test), spare=4):
            return test
        self.forced.append(test)
        return FALSE

    def assumed_length(self) -> int:
        return self.expected_length or LONG

    def passes_since(self, time: int) -> int:
        """How many real passes this one stands for, in the loops that started after `time`."""
        weight, current = 1, self.loop_pass
        while current is not None and current.started >= time:
            weight *= current.weight
            current = current.outer
        return weight

    def throw(self, name: str) -> bool:
        """End the current path in the `except` clause that catches this exception, if there is one."""
        for clauses in reversed(self.handlers):
            for handler in clauses:
                if handler.names is None or name in handler.names or _EXCEPTION_BASES.get(name) in handler.names:
                    handler.caught = self.logic.either(handler.caught, self.path)
                    self.path = FALSE
                    self.throws += 1
                    return True
        return False

    def fail(self, exception: str, reason: str) -> Value:
        """A lookup failed. Unless the code expects that, it is our knowledge that falls short."""
        return NONE if self.throw(exception) else self.unknown(reason)

    def alive(self, about: Cond) -> Cond:
        """The paths on which nothing was raised, as far as that bears on a condition."""
        logic, alive = self.logic, TRUE
        for cond in self.dead:
            if logic.related(cond, about) and (narrowed := logic.without(alive, cond)) and not logic.is_large(narrowed):
                alive = narrowed
        return alive
