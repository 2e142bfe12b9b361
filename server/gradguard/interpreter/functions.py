"""Functions, generators and calls of them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import choose, either_value, options_of, present_part
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Abandoned, Frame
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.sequences import Sequence, entries_of, sequence
from gradguard.interpreter.values import LONG, NONE, Args, Bound, Const, Series, Value
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine
    from gradguard.interpreter.objects import Class

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Function(Value):
    __slots__ = ("active", "attributes", "defaults", "looked_up", "node", "owner", "scope", "wraps")
    type_name = "function"

    def __init__(self, node: Definition, scope: Frame, owner: Class | None = None) -> None:
        self.node, self.scope, self.owner = node, scope, owner
        self.defaults: dict[ast.expr, Value] = {}
        self.attributes: dict[str, Value] = {}
        self.wraps: Value | None = None  # what a decorator replaced with it
        self.active = 0
        # The classes that it gave for names, and on which paths.
        self.looked_up: dict[Hashable, tuple[Cond, Value]] = {}

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name

    def parameters(self) -> list[tuple[ast.arg, ast.expr | None]]:
        """Each named parameter with its default, positional ones first."""
        spec = self.node.args
        positional = spec.posonlyargs + spec.args
        padding: list[ast.expr | None] = [None] * (len(positional) - len(spec.defaults))
        return [
            *zip(positional, padding + spec.defaults, strict=True),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]

    def default(self, m: Machine, node: ast.expr) -> Value:
        if node not in self.defaults:
            self.defaults[node] = m.evaluate_in(self.scope, node)
        return self.defaults[node]

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return Bound(self, receiver)

    def attribute(self, m: Machine, name: str) -> Value:
        if name in ("__name__", "__qualname__"):
            return Const(self.name)
        return self.attributes.get(name) or m.plain()

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return int(name in self.attributes or name.startswith("__"))

    def set_attribute(self, m: Machine, name: str, value: Value) -> None:
        self.attributes[name] = value

    def call(self, m: Machine, args: Args) -> Value:
        if not m.path:
            return NONE
        if m.frame.depth >= LIMITS.call_depth or self.active >= LIMITS.recursion:
            m.gap("limit", f"calls of `{self.name}` are nested too deeply", args.values())
            return m.unknown("calls nested too deeply")
        if self.looked_up and (known := self.looked_up.get(_key(args))) and m.logic.implies(m.path, known[0]):
            return known[1].now(m)
        call = self.node, m.node
        if m.idle_calls and call in m.idle_calls and not m.libraries.holds_graph(m, args.values()):
            return self._unfollowed(m, args)
        if m.trainings and self._has_trained_elsewhere(m, args):
            return self._unfollowed(m, Args([]))
        frame = Frame(self.scope.module, self.scope, m.path, m.steps)
        frame.function, frame.called_from, frame.depth = self, m.here(), m.frame.depth + 1
        m.visited[self.node] = module = frame.module
        self._bind_arguments(m, frame.names, args)
        if module.outline.origin == "project":
            m.libraries.note_call(m, frame)
        if module.outline.is_generator(self.node):
            return Generator(self, frame)
        path, handlers, effects, milestones = m.path, len(m.handlers), m.libraries.effects(), m.milestones
        frame.toll = m.libraries.training_progress(), m.logic.folds
        try:
            if m.milestones and not m.in_side_call and m.libraries.records_nothing():
                result = self._evaluate_model(m, frame, args)
            else:
                result = self.run(m, frame) if module is m.home else self._run_elsewhere(m, frame, args)
        except (Abandoned, RecursionError) as abandoned:
            if isinstance(abandoned, Abandoned) and abandoned.call is not frame:
                raise
            m.idle_calls.add(call)
            m.recover(path, handlers)
            return self._unfollowed(m, args)
        # Once training is under way, a long call that did nothing for it, such as an evaluation, has shown all it can.
        cost = m.steps - frame.started
        if cost <= m.idle_steps:
            return result
        is_idle = (m.milestones or m.libraries.records_nothing()) and effects == m.libraries.effects()
        if is_idle and (cost > LIMITS.patient_idle_steps or not m.libraries.holds_tensor(m, result)):
            m.idle_calls.add(call)
        elif cost > m.heavy_steps and not milestones and m.milestones:
            m.trainings[self] = path, _objects(args)
        return result

    def _has_trained_elsewhere(self, m: Machine, args: Args) -> bool:
        """A script starts the same training in several ways: in one process or in many, say."""
        path, objects = m.trainings.get(self, (TRUE, None))
        return not m.logic.meets(path, m.path) and objects == _objects(args)

    def _unfollowed(self, m: Machine, args: Args) -> Value:
        m.gap("limit", f"`{self.name}` is costly, and was not followed to its end", args.values())
        callee = m.unknown("a call that takes too long to follow")
        callee.label = self.name
        return m.libraries.unfollowed_call(m, callee, args)

    def _evaluate_model(self, m: Machine, frame: Frame, args: Args) -> Value:
        """Between steps and without gradients, code may build and run whole networks only to score the model."""
        steps, run = LIMITS.heavy_passes_to_evaluate * m.heavy_steps, partial(self.run, m, frame)
        return m.side_call((self.node, m.node), steps, run, m.libraries.graph_progress) or self._unfollowed(m, args)

    def _run_elsewhere(self, m: Machine, frame: Frame, args: Args) -> Value:
        steps = None if m.in_side_call else m.libraries.side_call_steps(m, self, args)
        call, run = (self.node, m.node), partial(self.run, m, frame)
        if (
            frame.module.outline.origin == "package"
            and not m.in_side_call
            and not (steps and steps < LIMITS.package_steps)
        ):
            result = m.side_call(call, LIMITS.package_steps, run, m.libraries.training_progress)
            if result is None:
                return self._unfollowed(m, args)
        else:
            result = m.side_call(call, steps, run) if steps else run()
        if result is None:
            m.gap("limit", f"`{self.name}` ran long without touching a tensor, and was given up")
            return m.unknown(f"a call of `{self.name}`, which ran long without touching a tensor")
        # A large network asks its registry for the same few layers hundreds of times.
        if all(option.type_name == "type" for _, option in options_of(result)) and _holds_name(args.values()):
            self.looked_up[_key(args)] = m.path, result
        return result

    def run(self, m: Machine, frame: Frame) -> Value:
        entry, throws, raised, dead, expected = m.path, m.throws, m.raised, len(m.dead), m.expected_length
        caller, m.raised, m.expected_length = m.enter(frame, m.node), FALSE, None
        self.active += 1
        try:
            if isinstance(self.node, ast.Lambda):
                return m.evaluate(self.node.body)
            m.block(self.node.body)
            returns = [*frame.returns, (m.path, NONE)] if m.path else frame.returns
            if m.throws == throws and frame.on_yield is None:
                m.switch(entry)
            else:
                for cond, _ in frame.returns:
                    m.join(cond)
                m.join(m.raised)
            if not returns:
                if m.raised:
                    del m.dead[dead:]  # more likely a gap in what is known than a program that cannot run
                    m.gap("lost", f"`{self.name}` raises here, for all that is known of its arguments")
                callee = m.unknown("a function that only raises")
                return m.libraries.unfollowed_call(m, callee, Args([*frame.names.values()]))
            if len(returns) > 1:  # what it took to get to the call is no part of the result
                returns = [(m.logic.given(cond, entry), value) for cond, value in returns]
            return choose(m, returns).now(m)
        finally:
            self.active -= 1
            m.enter(*caller)
            m.raised, m.expected_length = raised, expected

    def _bind_arguments(self, m: Machine, names: dict[str, Value], args: Args) -> None:
        spec, given = self.node.args, args.positional
        positional = spec.posonlyargs + spec.args if spec.posonlyargs else spec.args
        for parameter, value in zip(positional, given, strict=False):
            names[parameter.arg] = value
        keywords = dict(args.keywords) if args.keywords else {}
        if len(given) < len(positional) or spec.kwonlyargs:
            for parameter, default in self.parameters()[min(len(given), len(positional)) :]:
                name = parameter.arg
                if name in keywords:
                    # A keyword from a `**` dictionary may be there on some paths only.
                    cond, value = present_part(m, keywords.pop(name))
                    absent = cond != TRUE and default is not None
                    names[name] = (
                        either_value(m, cond, value, self.default(m, default)) if absent and default else value
                    )
                elif default is not None:
                    names[name] = self.default(m, default)
                else:
                    names[name] = args.spread.item(m, Const(name)) if args.spread else m.unknown("a missing argument")
        if spec.vararg:
            rest = names[spec.vararg.arg] = Sequence(m, given[len(positional) :], "tuple")
            if args.spread and not keywords and not rest.items and not spec.kwarg:
                names[spec.vararg.arg] = args.spread
        if spec.kwarg:
            extra = names[spec.kwarg.arg] = Mapping(m, keywords)
            extra.rest = args.spread


def _key(args: Args) -> Hashable:
    return (*args.keywords, *(value.key() for value in args.values()))


def _objects(args: Args) -> Hashable:
    return tuple(
        value for value in args.values() if not isinstance(value, Const) and not getattr(value, "plain", False)
    )


def _holds_name(values: list[Value]) -> bool:
    firsts = (value.items[0] if isinstance(value, Sequence) and value.items else value for value in values)
    return any(first.type_name == "str" for first in firsts)


class Generator(Value):
    """Its body runs when it is iterated over, and each `yield` runs the consumer."""

    __slots__ = ("frame", "function", "taken")
    type_name = "iterator"

    def __init__(self, function: Function, frame: Frame) -> None:
        self.function, self.frame = function, frame
        self.taken = 0

    def drive(self, m: Machine, consume: Callable[[Value], None]) -> None:
        if self.function.active >= LIMITS.recursion:
            return
        consumer, node = m.frame, m.node
        frame = Frame(self.frame.module, self.frame.parent, m.path, m.steps)
        frame.function, frame.called_from, frame.depth = self.function, self.frame.called_from, consumer.depth + 1
        frame.names = dict(self.frame.names)

        def on_yield(value: Value) -> None:
            with m.at(node, consumer):
                consume(value)

        frame.on_yield = on_yield
        self.function.run(m, frame)

    def next(self, m: Machine) -> Value:
        """Run afresh as far as the first item: right for endless sources of batches, which most of these are."""
        entry = m.path
        first: list[tuple[Cond, Value]] = []

        def stop(value: Value) -> None:
            first.append((m.switch(FALSE), value))

        self.drive(m, stop)
        m.switch(entry)
        self.taken += 1
        item = choose(m, first)
        return m.plain() if self.taken > 1 and isinstance(item, Const) else item

    def series(self, m: Machine) -> Series:
        def push(consume: Callable[[Value], None]) -> None:
            yielded, sampled = [False], m.sampled_loops

            def hand_over(value: Value) -> None:
                yielded[0] = True
                consume(value)

            self.drive(m, hand_over)
            if not yielded[0] and m.path and m.sampled_loops > sampled:
                # It fills a batch in a long loop, most of whose passes were skipped.
                consume(m.unknown(f"`{self.function.name}`, which yields in a pass that was skipped"))

        series = Series(LONG, lambda _: self.next(m), assumed=True)
        series.push = push
        return series

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.builtin_attribute(m, self, name)


def settled(m: Machine, series: Series) -> Series:
    """The same items, with any generator run to its end first."""
    return sequence(m, entries_of(m, series)).series(m) if series.push else series
