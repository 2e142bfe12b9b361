"""contextlib."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from gradguard.interpreter.choices import choose
from gradguard.interpreter.functions import Generator
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NONE, Args, Bound, Native, Series, Value
from gradguard.libraries.shelves import Shelf, foreign

CONTEXTLIB = Shelf("contextlib")


class Transparent(Value):
    """A context manager, or a decorator, that changes nothing."""

    def call(self, m: Machine, args: Args) -> Value:
        return args.at(0)

    def attribute(self, m: Machine, name: str) -> Value:
        return foreign(name)


class _GeneratorContext(Value):
    def __init__(self, generator: Generator) -> None:
        self.generator = generator

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        self.generator.drive(m, body)

    def call(self, m: Machine, args: Args) -> Value:
        return Managed(self, args.at(0))


class Managed(Value):
    """A function that a context manager decorates."""

    type_name = "function"

    def __init__(self, manager: Value, function: Value) -> None:
        self.manager, self.function = manager, function

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return Managed(self.manager, self.function.bind(m, receiver, owner))

    def attribute(self, m: Machine, name: str) -> Value:
        return self.function if name == "__wrapped__" else self.function.attribute(m, name)

    def call(self, m: Machine, args: Args) -> Value:
        results: list[tuple[int, Value]] = []
        self.manager.within(m, lambda _: results.append((m.path, self.function.call(m, args))))
        result = choose(m, results)
        return _ManagedGenerator(self.manager, result) if isinstance(result, Generator) else result


class _ManagedGenerator(Value):
    type_name = "iterator"

    def __init__(self, manager: Value, generator: Generator) -> None:
        self.manager, self.generator = manager, generator

    def series(self, m: Machine) -> Series:
        items = Sequence(m, [])
        self.manager.within(m, lambda _: items.extend(m, self.generator))
        return items.series(m)


class _ContextMaker(Value):
    type_name = "function"

    def __init__(self, function: Value) -> None:
        self.function = function

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return Bound(self, receiver)

    def call(self, m: Machine, args: Args) -> Value:
        made = self.function.call(m, args)
        return _GeneratorContext(made) if isinstance(made, Generator) else made


CONTEXTLIB.function("contextmanager")(lambda m, args: _ContextMaker(args.at(0)))
CONTEXTLIB.function("nullcontext", "suppress")(lambda m, args: Transparent())


class _Entered(Exception):
    """Leaves a generator at its `yield`."""


class _ExitStack(Value):
    """A generator cannot be paused, so it runs as far as its `yield` on the way in, and whole on the way out."""

    def __init__(self) -> None:
        self.entered: list[Value] = []

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(self._enter) if name == "enter_context" else foreign(name)

    def _enter(self, m: Machine, args: Args) -> Value:
        manager = args.at(0)
        bound: list[Value] = [m.plain()]
        self.entered.append(manager)
        if not isinstance(manager, _GeneratorContext):
            return manager.attribute(m, "__enter__").call(m, Args([]))

        def pause(value: Value) -> None:
            bound.append(value)
            raise _Entered

        with suppress(_Entered):
            manager.within(m, pause)
        return bound[-1]

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        body(self)
        for manager in reversed(self.entered):
            if isinstance(manager, _GeneratorContext):
                manager.within(m, lambda _: None)
            else:
                manager.attribute(m, "__exit__").call(m, Args([NONE, NONE, NONE]))


CONTEXTLIB.function("ExitStack")(lambda m, args: _ExitStack())
