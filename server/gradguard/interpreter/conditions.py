"""Conditions on the undecided tests of one run, as a binary decision diagram.

A condition is an int, and equal conditions are equal ints. The newest variable sits on top, so
that narrowing a path by a new test costs one node.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Site

Cond = int
FALSE: Cond = 0
TRUE: Cond = 1
MAX_NODES = 25_000

# A hazard that needs a "may" to come out one way is only information; one that needs a "likely" is a warning.
VariableKind = Literal["branch", "setting", "may", "likely"]


class OutOfBudget(Exception):
    """The run has done as much work as one entry point may."""


@dataclass(slots=True)
class Variable:
    kind: VariableKind
    text: str  # empty for a branch: its site says it
    site: Site | None = None
    default: bool = True


class Logic:
    def __init__(self, max_tests: int) -> None:
        # A condition on more tests than this is not kept: the value goes unknown, or the next test is taken one way.
        self.max_tests = max_tests
        self.variables: list[Variable] = []
        self._nodes: list[tuple[int, Cond, Cond]] = [(-1, FALSE, FALSE), (-1, TRUE, TRUE)]
        self._supports = [0, 0]  # by node: a bit for each variable that it depends on
        self._meetings: dict[tuple[Cond, Cond], bool] = {}
        self._unique: dict[tuple[int, Cond, Cond], Cond] = {}
        self._conjunctions: dict[tuple[Cond, Cond], Cond] = {}
        self._negations: dict[Cond, Cond] = {FALSE: TRUE, TRUE: FALSE}

    def fresh(self, variable: Variable) -> Cond:
        self.variables.append(variable)
        return self._node(len(self.variables) - 1, FALSE, TRUE)

    def both(self, a: Cond, b: Cond) -> Cond:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return b if a else FALSE
        if a == b:
            return a
        result = self._conjunctions.get((a, b))
        if result is None:
            top_a, low_a, high_a = self._nodes[a]
            top_b, low_b, high_b = self._nodes[b]
            if (self._supports[a] | self._supports[b]).bit_count() > 2 * self.max_tests:
                result = self.fresh(Variable("may", "many conditions hold together"))
            elif top_a > top_b:
                result = self._node(top_a, self.both(low_a, b), self.both(high_a, b))
            elif top_b > top_a:
                result = self._node(top_b, self.both(a, low_b), self.both(a, high_b))
            else:
                result = self._node(top_a, self.both(low_a, low_b), self.both(high_a, high_b))
            if len(self._conjunctions) > 4 * MAX_NODES:
                raise OutOfBudget
            self._conjunctions[a, b] = result
        return result

    def meets(self, a: Cond, b: Cond) -> bool:
        """Whether both can hold. It builds nothing, and stops at the first way."""
        if a > b:
            a, b = b, a
        if a <= TRUE or a == b or not self._supports[a] & self._supports[b]:
            return a != FALSE
        result = self._meetings.get((a, b))
        if result is None:
            top_a, low_a, high_a = self._nodes[a]
            top_b, low_b, high_b = self._nodes[b]
            if top_a > top_b:
                low_b = high_b = b
            elif top_b > top_a:
                low_a = high_a = a
            if len(self._meetings) > 4 * MAX_NODES:
                raise OutOfBudget
            result = self._meetings[a, b] = self.meets(low_a, low_b) or self.meets(high_a, high_b)
        return result

    def related(self, a: Cond, b: Cond) -> bool:
        return bool(self._supports[a] & self._supports[b])

    def is_large(self, a: Cond, spare: int = 0) -> bool:
        return self._supports[a].bit_count() + spare > self.max_tests

    def negate(self, a: Cond) -> Cond:
        result = self._negations.get(a)
        if result is None:
            top, low, high = self._nodes[a]
            result = self._node(top, self.negate(low), self.negate(high))
            self._negations[a], self._negations[result] = result, a
        return result

    def either(self, a: Cond, b: Cond) -> Cond:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return TRUE if a else b
        return self.negate(self.both(self.negate(a), self.negate(b)))

    def without(self, a: Cond, b: Cond) -> Cond:
        return self.both(a, self.negate(b))

    def implies(self, a: Cond, b: Cond) -> bool:
        return b in (TRUE, a) or not self.meets(a, self.negate(b))

    def select(self, test: Cond, then: Cond, otherwise: Cond) -> Cond:
        return then if test == TRUE else self.either(self.both(test, then), self.without(otherwise, test))

    def for_all(self, a: Cond, free: Callable[[Variable], bool]) -> Cond:
        """The condition that `a` holds however the free variables come out."""
        known = {FALSE: FALSE, TRUE: TRUE}

        def visit(cond: Cond) -> Cond:
            if cond not in known:
                top, low, high = self._nodes[cond]
                low, high = visit(low), visit(high)
                known[cond] = self.both(low, high) if free(self.variables[top]) else self._node(top, low, high)
            return known[cond]

        return visit(a)

    def witness(self, a: Cond) -> list[tuple[Variable, bool, Cond]]:
        """A short way to make `a` hold, with few settings off their defaults: variables, values, and as conditions."""
        costs: dict[Cond, float] = {FALSE: float("inf"), TRUE: 0}

        def cost_of(cond: Cond, holds: bool) -> float:
            top, low, high = self._nodes[cond]
            variable, rest = self.variables[top], high if holds else low
            if rest not in costs:
                costs[rest] = min(cost_of(rest, True), cost_of(rest, False))
            own = 1 if variable.kind != "setting" else 0.01 if holds == variable.default else 10
            return own + costs[rest]

        chosen = []
        while a > TRUE:
            top, low, high = self._nodes[a]
            holds = cost_of(a, True) <= cost_of(a, False)
            chosen.append((self.variables[top], holds, self._node(top, int(not holds), int(holds))))
            a = high if holds else low
        return chosen[::-1]

    def _node(self, top: int, low: Cond, high: Cond) -> Cond:
        if low == high:
            return low
        key = (top, low, high)
        node = self._unique.get(key)
        if node is None:
            node = self._unique[key] = len(self._nodes)
            self._nodes.append(key)
            self._supports.append(self._supports[low] | self._supports[high] | 1 << top)
            if node > MAX_NODES:
                raise OutOfBudget
        return node
