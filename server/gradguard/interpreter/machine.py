"""The state of one run of the interpreter, and what the libraries must answer.

`node` is a cursor that any evaluator may move. The path and the frame change only through the methods here.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from gradguard.interpreter.choices import Choice, choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond, Logic, Variable, VariableKind
from gradguard.interpreter.frames import Abandoned, Binding, Fork, Frame, Handler, OutOfBudget, Pass, SideCall, Site
from gradguard.interpreter.gaps import Gap, GapKind
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import LONG, NONE, Args, Const, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.functions import Function
    from gradguard.interpreter.modules import Loader, Location, Module
    from gradguard.interpreter.objects import Class
    from gradguard.interpreter.outline import Vocabulary

T = TypeVar("T")
POLL_EVERY = 300
_EXCEPTION_BASES = {
    "KeyError": "LookupError",
    "IndexError": "LookupError",
    "ModuleNotFoundError": "ImportError",
    "FileNotFoundError": "OSError",
}


class Libraries(Protocol):
    """What the interpreter asks of the models of other people's code."""

    def models(self, name: str, installed: bool = False) -> bool:
        """Whether a model replaces this top-level module: always, or where it is not the project's own."""

    def module(self, m: Machine, name: str) -> Value: ...

    def builtin(self, m: Machine, name: str) -> Value | None: ...

    def builtin_attribute(self, m: Machine, value: Value, name: str) -> Value: ...

    def constant_attribute(self, m: Machine, value: Const, name: str) -> Value: ...

    def attribute(self, m: Machine, value: Value, name: str) -> Value | None:
        """Of a choice, an unknown or an instance that lacks it, where the name shows what it is."""

    def recognise(self, m: Machine, value: Unknown, use: Value | str, stored: Value | None = None) -> Value | None:
        """What an unknown must be, given that it is used with this subscript or attribute."""

    def annotated(self, m: Machine, value: Value, annotation: ast.expr) -> Value:
        """The value, given that it has this annotation."""

    def instance_of(self, m: Machine, value: Value, cls: Class) -> Cond | None:
        """Of an unknown, or an instance with an unknown base."""

    def operate(self, m: Machine, operator: str, left: Value, right: Value | None) -> Value | None: ...

    def update(self, m: Machine, operator: str, left: Value, right: Value) -> Value | None: ...

    def joint_call(self, m: Machine, callee: Choice, args: Args) -> Value | None:
        """One call that does for every option, if there is one."""

    def unknown_call(self, m: Machine, callee: Unknown, args: Args) -> Value: ...

    def unfollowed_call(self, m: Machine, callee: Unknown, args: Args) -> Value: ...

    def expose(self, m: Machine, gap: Gap, values: Iterable[Value]) -> None:
        """The gap touches whatever these values hold."""

    def note_call(self, m: Machine, frame: Frame) -> None:
        """A function of the project is about to run, with its arguments bound."""

    def side_call_steps(self, m: Machine, function: Function, args: Args) -> int | None:
        """How long a call into another file may run without progress. None if it is handed something followed."""

    def mentions_milestone(self, code: Vocabulary) -> bool: ...

    def changes_modes(self, code: Vocabulary) -> bool:
        """Whether a wrapper with this code could change what is followed."""

    def progress(self) -> int:
        """Moves whenever something that is being followed happens."""

    def training_progress(self) -> int:
        """The same, only for what bears on a backward."""

    def graph_progress(self) -> int:
        """Only for what is saved, and for backwards."""

    def effects(self) -> int:
        """Moves with `training_progress`, and when anything changes that a later backward could meet."""

    def note_replaced(self, m: Machine, old: Value) -> None:
        """An object's attribute no longer holds this."""

    def holds_graph(self, m: Machine, values: Iterable[Value]) -> bool: ...

    def holds_tensor(self, m: Machine, value: Value) -> bool: ...

    def records_nothing(self) -> bool:
        """Whether the code that runs now builds no graph."""

    def default_modes(self) -> AbstractContextManager[None]:
        """The modes in which a module's top level runs."""


class Machine(ABC):
    def __init__(self, module: Module, loader: Loader, libraries: Libraries, logic: Logic, budget: int) -> None:
        self.loader, self.libraries, self.logic, self.budget = loader, libraries, logic, budget
        self.poll: Callable[[], None] = lambda: None
        self.in_project: Callable[[Location], bool] = lambda location: True
        self.short_loop = LIMITS.short_loop
        self.side_call_steps, self.idle_steps = LIMITS.side_call_steps, LIMITS.idle_steps
        self.heavy_steps = LIMITS.heavy_steps
        logic.on_fold = lambda: self.gap("limit", "too many conditions hold together")

        # The program's modules.
        self.home = module
        self.modules: dict[Path, Value] = {module.outline.source.path: module}
        self.initialised: dict[Module, None] = {}
        self.deferred: dict[Location, None] = {}  # imported, but initialised only if a lookup needs them

        # Where it is.
        self.frame = module.frame
        self.node: ast.AST = module.outline.tree
        self.path: Cond = TRUE  # the paths that get here
        self.loop_pass: Pass | None = None
        self.isolation = 0  # how many calls of `isolated` are under way
        self.expected_length: int | None = None  # while the right side of `a, b, c = ...` is evaluated
        self.assigning: ast.Subscript | None = None  # the target, while an item is assigned

        # Exceptions.
        self.handlers: list[list[Handler]] = []
        self.throws = 0
        self.raised: Cond = FALSE  # paths that raised, uncaught, and have not been rejoined
        self.dead: list[Cond] = []  # all paths that raised: nothing on them is reported
        self.last_raise: Site | None = None

        # What it has cost.
        self.steps = 0
        self.milestones = 0  # libraries count events, such as a backward, that earn a loop one more pass
        self.sampled_loops = 0  # those whose length the code does not show
        self.runaways = 0  # calls that were given up for their cost
        self.idle_calls: set[Hashable] = set()  # functions, each with a call of it, that are not followed again
        self.rehearsed: set[ast.AST] = set()  # costly training loops that have made several passes
        self.trainings: dict[Function, tuple[Cond, Hashable]] = {}  # heavy calls: their paths and arguments
        self._side_call: SideCall | None = None
        self._abandoned: set[Hashable] = set()
        self._next_poll = self._charged = self._folds_forgiven = 0
        self._last_milestone = 0, 0  # the count, and about when it was reached

        # What it has seen.
        self.bindings: list[Binding] = []
        self.tests: list[tuple[Site, Cond]] = []  # those that were not decided
        self.forks: list[Fork] = []  # where an option decided
        self.options_read: list[str] = []
        self.visited: dict[ast.AST, Module] = {}  # the functions that were called
        self.executed: dict[ast.stmt, Module] = {}
        self.gaps: list[Gap] = []
        self.unknowns: Counter[str] = Counter()
        self._phases: dict[tuple[Value, bool], Unknown] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def block(self, statements: list[ast.stmt]) -> None: ...

    @abstractmethod
    def register(self, key: str) -> bool:
        """A shared table lacks this key: do what the imports that were put off would do about it, if anything."""

    def evaluate_in(self, frame: Frame, node: ast.expr) -> Value:
        return self.isolated(lambda: self.evaluate(node), frame)

    def narrow(self, cond: Cond) -> Cond:
        """Go on only where `cond` holds. Gives the new path, which may be FALSE."""
        self.path = self.logic.both(self.path, cond)
        return self.path

    def join(self, other: Cond) -> None:
        """These paths get here too."""
        self.path = self.logic.either(self.path, other)

    def switch(self, path: Cond) -> Cond:
        """Go on with other paths, or with none. Gives those that were left."""
        left, self.path = self.path, path
        return left

    @contextmanager
    def under(self, cond: Cond) -> Iterator[Cond]:
        """Narrow the path, then come back."""
        entry = self.path
        try:
            yield self.narrow(cond)
        finally:
            self.path = entry

    def enter(self, frame: Frame, node: ast.AST) -> tuple[Frame, ast.AST]:
        """Move to another place in the code. Gives the place that was left."""
        left = self.frame, self.node
        self.frame, self.node = frame, node
        return left

    def point_at(self, node: ast.AST | None, scope: Frame | None) -> None:
        """Move the cursor to a definition, unless that is in another file than the frame."""
        if node and scope and scope.module is self.frame.module:
            self.node = node

    @contextmanager
    def at(self, node: ast.AST, frame: Frame | None = None) -> Iterator[None]:
        """Act as if at another place in the code, then come back."""
        left = self.enter(frame or self.frame, node)
        try:
            yield
        finally:
            self.enter(*left)

    def isolated(self, work: Callable[[], T], frame: Frame | None = None) -> T:
        """Do something that really happened earlier, whatever path, loop or `try` we are in now."""
        state = self.frame, self.node, self.path, self.loop_pass, self.handlers, self.raised, self.expected_length
        dead, throws, side_call, started = len(self.dead), self.throws, self._side_call, self.steps
        self.frame, self.path, self.loop_pass = frame or self.frame, TRUE, None
        self.handlers, self.expected_length, self._side_call = [], None, None
        self.isolation += 1
        try:
            with self.libraries.default_modes():
                return work()
        finally:
            self.isolation -= 1
            self.frame, self.node, self.path, self.loop_pass, self.handlers, self.raised, self.expected_length = state
            del self.dead[dead:]
            self.throws, self._side_call = throws, side_call
            if side_call is not None:
                side_call.deadline += self.steps - started

    @property
    def in_side_call(self) -> bool:
        return self._side_call is not None

    def side_call(
        self, key: Hashable, steps: int, work: Callable[[], Value], progress: Callable[[], int] | None = None
    ) -> Value | None:
        """Do work that is unlikely to matter. None if it runs long without progress, now or earlier for this key."""
        if key in self._abandoned:
            return None
        path, handlers, outer = self.path, len(self.handlers), self._side_call
        progress = progress or self.libraries.progress
        own = self._side_call = SideCall(self.steps + steps, progress, progress())
        try:
            return work()
        except Abandoned as abandoned:
            if abandoned.call is not own:
                raise
            self._abandoned.add(key)
            self.recover(path, handlers)
            return None
        finally:
            self._side_call = outer

    def recover(self, path: Cond, handlers: int) -> None:
        """Go on after a call that was given up half-way."""
        self.path, self.assigning = path, None
        del self.handlers[handlers:]

    def tick(self) -> None:
        self.steps += 1
        if (side_call := self._side_call) is not None and self.steps > side_call.deadline:
            if side_call.progress() == side_call.started_at:
                raise Abandoned(side_call)
            self._side_call = None
        if self.steps > self._next_poll:
            # Work on conditions counts too, so that a call which tangles them is given up like any runaway.
            charged, self._charged = self._charged, self.logic.effort // LIMITS.nodes_per_step
            self.steps += self._charged - charged
            self._next_poll = self.steps + POLL_EVERY
            self.poll()
            if self.milestones != self._last_milestone[0]:
                self._last_milestone = self.milestones, self.steps
            if self.steps > self.budget:
                self._give_up()
            elif self.logic.folds - self._folds_forgiven > LIMITS.idle_folds:
                self._give_up_tangle()

    def _give_up(self) -> None:
        """Give up the innermost call that took much of the budget and got nowhere; failing that, the run."""
        frame: Frame | None = self.frame
        while frame is not None and frame.started > self._last_milestone[1] and self.runaways < LIMITS.runaways:
            if frame.toll and frame.depth > 1 and self.steps - frame.started > self.budget // 3:
                self.budget, self.runaways = self.budget + self.budget // 3, self.runaways + 1
                raise Abandoned(frame)
            frame = frame.called_from.frame if frame.called_from else None
        raise OutOfBudget

    def _give_up_tangle(self) -> None:
        """Give up the innermost call that keeps tangling the conditions, and has done nothing for a backward."""
        frame: Frame | None = self.frame
        progress, folds = self.libraries.training_progress(), self.logic.folds
        while frame is not None and (frame.toll is None or frame.toll[0] == progress):
            if frame.toll and frame.function and folds - frame.toll[1] > LIMITS.idle_folds:
                self._folds_forgiven = folds
                if self.milestones or not self._may_lead_to_milestone(frame):
                    raise Abandoned(frame)
                return
            frame = frame.called_from.frame if frame.called_from else None

    def _may_lead_to_milestone(self, frame: Frame) -> bool:
        """Going by names, within its file. Set-up may be tangled on the way to training."""
        assert frame.function is not None
        outline, pending = frame.module.outline, [frame.function.node]
        for node in pending:  # it grows as it goes
            code = outline.vocabulary(node)
            if self.libraries.mentions_milestone(code):
                return True
            pending += (it for name in code.calls for it in outline.functions.get(name, ()) if it not in pending)
        return frame.depth <= 1

    def gap(self, kind: GapKind, reason: str, touches: Iterable[Value] = ()) -> Gap:
        """Record a loss of knowledge here, on the current path."""
        gap = Gap(kind, reason, self.here(), self.path)
        self.gaps.append(gap)
        if touches:
            self.libraries.expose(self, gap, touches)
        return gap

    def here(self) -> Site:
        # The hottest line of a run: this skips the named tuple's own constructor.
        return tuple.__new__(Site, (self.frame, self.node, self.steps, self.loop_pass, self.path))

    def note_binding(self, target: ast.AST | None, value: Value) -> None:
        if not isinstance(value, Const):
            self.bindings.append(Binding(self.here(), target, value))

    def stored(self, new: Value, old: Value | None, live: Cond) -> Value:
        """What a place that is read only on `live` holds after `new` is stored there on the current path."""
        if old is None or self.path == live:
            return new
        here = self.logic.given(self.path, live)
        if here == TRUE or self.logic.implies(live, self.path):
            return new
        return choose(self, [(here, new), (self.logic.negate(here), old)])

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
        """TRUE or FALSE where the path decides a test. Else a condition that splits the path exactly."""
        logic, path = self.logic, self.path
        if not logic.meets(path, test):
            return FALSE
        if logic.implies(path, test):
            return TRUE
        if logic.is_large(test) and logic.is_large(test := logic.given(test, path)):
            return logic.atom(test)
        is_exact = logic.exactly_both(path, test) is not None and logic.exactly_both(path, test ^ 1) is not None
        return test if is_exact else logic.atom(test)

    def assumed_length(self) -> int:
        return self.expected_length or LONG

    def passes_since(self, time: int) -> int:
        """How many real passes this one stands for, in the loops that started after `time`."""
        weight, current = 1, self.loop_pass
        while current is not None and current.started >= time:
            weight *= current.weight
            current = current.outer
        return weight

    def throw(self, name: str, by_name: bool = False) -> bool:
        """End the current path in the `except` clause that catches this exception, if there is one.

        With `by_name`, a clause for any exception counts only if its `try` is in this very function.
        """
        for clauses in reversed(self.handlers):
            for handler in clauses:
                if handler.names is None and by_name and handler.frame is not self.frame:
                    continue
                if handler.names is None or name in handler.names or _EXCEPTION_BASES.get(name) in handler.names:
                    handler.caught = self.logic.either(handler.caught, self.switch(FALSE))
                    self.throws += 1
                    return True
        return False

    def halt(self) -> None:
        """The program stops on the current path."""
        self.last_raise = self.here()
        self.dead.append(self.path)
        self.raised = self.logic.either(self.raised, self.switch(FALSE))
        self.throws += 1

    def fail(self, exception: str, reason: str) -> Value:
        """A lookup failed. Unless the code expects that, it is our knowledge that falls short."""
        return NONE if self.throw(exception, by_name=True) else self.unknown(reason)

    def alive(self, about: Cond) -> Cond:
        """The paths on which nothing was raised, as far as that bears on a condition."""
        logic, alive = self.logic, TRUE
        for cond in dict.fromkeys(self.dead):
            if logic.related(cond, about):
                alive = logic.exactly_both(alive, logic.negate(cond)) or alive
        return alive
