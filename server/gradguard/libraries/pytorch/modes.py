"""no_grad, enable_grad, set_grad_enabled and inference_mode."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import NONE, YES, Args, Native, Value
from gradguard.libraries.python.contexts import Managed
from gradguard.libraries.pytorch.run import tape_of


class GradMode(Value):
    def __init__(self, site: Site, enabled: Cond, inference: Cond | None = None, before: Cond | None = None) -> None:
        self.site, self.enabled, self.inference = site, enabled, inference
        self.before = before  # set_grad_enabled acts as soon as it is called

    def within(self, m: Machine, body: Callable[[Value], None]) -> None:
        tape = tape_of(m)
        outer = tape.grad_enabled if self.before is None else self.before, tape.inference_mode, tape.grad_switch
        tape.grad_switch = tape.grad_switch if not outer[0] else self.site
        self.before = None
        if self.inference is not None:
            tape.inference_mode = self.inference
        tape.grad_enabled = tape.simplified(m.logic.without(self.enabled, tape.inference_mode))
        try:
            body(NONE)
        finally:
            tape.grad_enabled, tape.inference_mode, tape.grad_switch = outer

    def call(self, m: Machine, args: Args) -> Value:
        if self.before is not None:
            tape_of(m).grad_enabled, self.before = self.before, None
        return Managed(self, args.at(0))

    def attribute(self, m: Machine, name: str) -> Value:
        """`__enter__` and `__exit__`, called by hand."""
        tape = tape_of(m)

        def switch(m: Machine, args: Args) -> Value:
            now, tape.grad_switch = tape.grad_enabled, self.site
            tape.grad_enabled = self.enabled if name == "__enter__" else TRUE if self.before is None else self.before
            self.before = now if name == "__enter__" else None
            return NONE

        return Native(switch)


def in_mode(m: Machine, enabled: Cond, function: Value, args: Args) -> Value:
    """Call with grad on, or off."""
    results: list[Value] = []
    GradMode(m.here(), enabled).within(m, lambda _: results.append(function.call(m, args)))
    return results[0]


def _or_decorated(m: Machine, mode: GradMode, args: Args) -> Value:
    function = args.get(0)
    return mode.call(m, args) if function and function.type_name == "function" else mode


def no_grad(m: Machine, args: Args) -> Value:
    return _or_decorated(m, GradMode(m.here(), FALSE), args)


def enable_grad(m: Machine, args: Args) -> Value:
    return _or_decorated(m, GradMode(m.here(), TRUE), args)


def inference_mode(m: Machine, args: Args) -> Value:
    on = args.at(0, "mode", YES).truth(m)
    return _or_decorated(m, GradMode(m.here(), m.logic.negate(on), on), args)


def set_grad_enabled(m: Machine, args: Args) -> Value:
    tape, wanted = tape_of(m), args.at(0, "mode").truth(m)
    mode = GradMode(m.here(), wanted, before=tape.grad_enabled)
    tape.grad_switch = mode.site if tape.grad_enabled else tape.grad_switch
    tape.grad_enabled = m.logic.select(m.path, wanted, tape.grad_enabled)
    return mode
