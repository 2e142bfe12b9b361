"""Conditions on the undecided tests of one run, as a binary decision diagram.

A condition is an int, equal conditions are equal ints, and a condition's negation differs in the last
bit. The newest variable sits on top, so that narrowing a path by a new test costs one node.

No operation fails, however tangled the conditions. One that takes too long is folded: its result is the
literals that it surely implies, and one opaque variable for the rest. So the arms of a test still
exclude each other, and nothing that can happen is ruled out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.frames import Site

Cond = int
FALSE: Cond = 0
TRUE: Cond = 1

# A hazard that needs a "may" to come out one way is only information; one that needs a "likely" is a warning.
# One that needs a "guess" to come out one way is not reported at all.
# "input": an argument of an entry point needs grad. "folded": it stands for a condition that grew too large.
VariableKind = Literal["branch", "setting", "may", "likely", "guess", "input", "folded"]
# What a condition forces: twice a variable's number, plus one if it must be true.
Literals = frozenset[int]
_MOST_LITERALS = 48
_SIGNATURE_BITS = 240
_SHIFT = 30  # a pair of conditions is one int, which the garbage collector need not visit


@dataclass(slots=True, eq=False)
class Variable:
    kind: VariableKind
    text: str  # empty for a branch: its site says it
    site: Site | None = None
    default: bool = True


class _TooTangled(Exception):
    pass


class Logic:
    def __init__(self, work: int = LIMITS.condition_work) -> None:
        self.work = work  # the nodes that one operation may visit
        self.variables: list[Variable] = []
        self.folds = 0
        self.on_fold: Callable[[], object] = lambda: None
        self._nodes: list[tuple[int, Cond, Cond]] = [(-1, FALSE, FALSE), (-1, TRUE, TRUE)]
        self._signatures = [0, 0]  # by condition: conditions with no bit in common have no variable in common
        self._unique: dict[tuple[int, Cond, Cond], Cond] = {}
        self._conjunctions: dict[int, Cond] = {}
        self._meetings: dict[int, bool] = {}
        self._restrictions: dict[tuple[Cond, Cond], Cond] = {}
        self._folded: dict[tuple[Cond, Cond], Cond] = {}
        self._supports = {FALSE: 0, TRUE: 0}
        self._literals: dict[Cond, Literals] = {TRUE: frozenset()}
        self._fuel = self._forgotten = 0
        self._next_squeeze = LIMITS.condition_nodes

    @property
    def effort(self) -> int:
        """About how many nodes have been visited."""
        return self._forgotten + len(self._conjunctions) + len(self._meetings) + len(self._restrictions)

    def fresh(self, variable: Variable) -> Cond:
        self.variables.append(variable)
        return self._node(len(self.variables) - 1, FALSE, TRUE)

    def negate(self, a: Cond) -> Cond:
        return a ^ 1

    def both(self, a: Cond, b: Cond) -> Cond:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return b if a else FALSE
        result = self._conjunctions.get(a << _SHIFT | b)
        if result is None:
            result = self.exactly_both(a, b)
        return self._fold_both(a, b) if result is None else result

    def either(self, a: Cond, b: Cond) -> Cond:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return TRUE if a else b
        neither = self.exactly_both(a ^ 1, b ^ 1)
        return self._fold_either(a, b) if neither is None else neither ^ 1

    def without(self, a: Cond, b: Cond) -> Cond:
        return self.both(a, b ^ 1)

    def select(self, test: Cond, then: Cond, otherwise: Cond) -> Cond:
        return then if test == TRUE else self.either(self.both(test, then), self.without(otherwise, test))

    def exactly_both(self, a: Cond, b: Cond) -> Cond | None:
        """None where that takes too long."""
        self._fuel = self.work
        try:
            return self._both(a, b)
        except _TooTangled:
            return None

    def meets(self, a: Cond, b: Cond) -> bool:
        """Whether both can hold. Where that takes too long to tell, they can, unless their literals clash."""
        if a <= TRUE or b <= TRUE or not self._signatures[a] & self._signatures[b]:
            return a != FALSE and b != FALSE
        self._fuel = self.work
        try:
            return self._meets(a, b)
        except _TooTangled:
            self._meetings[min(a, b) << _SHIFT | max(a, b)] = may = not _clash(self._implied(a) | self._implied(b))
            return may

    def implies(self, a: Cond, b: Cond) -> bool:
        return b in (TRUE, a) or not self.meets(a, b ^ 1)

    def given(self, a: Cond, known: Cond) -> Cond:
        """A condition that equals `a` wherever `known` holds, and leaves out what `known` already says."""
        if known <= TRUE or a <= TRUE:
            return a
        self._fuel = self.work
        try:
            return self._restrict(a, known)
        except _TooTangled:
            return a

    def atom(self, a: Cond) -> Cond:
        """One opaque variable that stands for a condition. Unlike a folded result, it has an exact negation."""
        key = (a & ~1, FALSE)
        if key not in self._folded:
            self._folded[key] = self._opaque()
        return self._folded[key] ^ (a & 1)

    def is_large(self, a: Cond) -> bool:
        return self._signatures[a].bit_count() > LIMITS.condition_variables

    def related(self, a: Cond, b: Cond) -> bool:
        return bool(self._signatures[a] & self._signatures[b] and self._support(a) & self._support(b))

    def variables_of(self, a: Cond) -> list[Variable]:
        return [self.variables[top] for top in _bits(self._support(a))]

    def for_all(self, a: Cond, free: Callable[[Variable], bool]) -> Cond:
        """The condition that `a` holds however the free variables come out."""
        known = {FALSE: FALSE, TRUE: TRUE}

        def visit(cond: Cond) -> Cond:
            if cond not in known:
                top, low, high = self._nodes[cond]
                low, high = visit(low), visit(high)
                if free(self.variables[top]):
                    known[cond] = self.both(low, high)
                elif max(self._nodes[low][0], self._nodes[high][0]) < top:
                    known[cond] = self._node(top, low, high)
                else:  # a fold below brought in a newer variable
                    known[cond] = self.select(self._node(top, FALSE, TRUE), high, low)
            return known[cond]

        return visit(a)

    def for_some(self, a: Cond, free: Callable[[Variable], bool]) -> Cond:
        """The condition that `a` holds for some outcome of the free variables."""
        return self.for_all(a ^ 1, free) ^ 1

    def witness(self, a: Cond) -> list[tuple[Variable, bool, Cond]]:
        """A short way to make `a` hold, with few settings off their defaults: variables, values, and as conditions."""
        costs: dict[Cond, float] = {FALSE: float("inf"), TRUE: 0}

        def cost_of(cond: Cond, holds: bool) -> float:
            top, low, high = self._nodes[cond]
            variable, rest = self.variables[top], high if holds else low
            if rest not in costs:
                costs[rest] = min(cost_of(rest, True), cost_of(rest, False))
            own = 1 if variable.kind not in ("setting", "input") else 0.01 if holds == variable.default else 10
            return own + costs[rest]

        chosen = []
        while a > TRUE:
            top, low, high = self._nodes[a]
            holds = cost_of(a, True) <= cost_of(a, False)
            chosen.append((self.variables[top], holds, self._node(top, int(not holds), int(holds))))
            a = high if holds else low
        return chosen[::-1]

    def _both(self, a: Cond, b: Cond) -> Cond:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return b if a else FALSE
        if a | 1 == b | 1:
            return a if a == b else FALSE
        result = self._conjunctions.get(a << _SHIFT | b)
        if result is None:
            self._fuel -= 1
            if self._fuel < 0:
                raise _TooTangled
            top_a, low_a, high_a = self._nodes[a]
            top_b, low_b, high_b = self._nodes[b]
            if top_a > top_b:
                result = self._node(top_a, self._both(low_a, b), self._both(high_a, b))
            elif top_b > top_a:
                result = self._node(top_b, self._both(a, low_b), self._both(a, high_b))
            else:
                result = self._node(top_a, self._both(low_a, low_b), self._both(high_a, high_b))
            self._conjunctions[a << _SHIFT | b] = result
        return result

    def _meets(self, a: Cond, b: Cond) -> bool:
        if a > b:
            a, b = b, a
        if a <= TRUE or not self._signatures[a] & self._signatures[b]:
            return a != FALSE
        if a | 1 == b | 1:
            return a == b
        result = self._meetings.get(a << _SHIFT | b)
        if result is None:
            self._fuel -= 1
            if self._fuel < 0:
                raise _TooTangled
            top_a, low_a, high_a = self._nodes[a]
            top_b, low_b, high_b = self._nodes[b]
            if top_a > top_b:
                low_b = high_b = b
            elif top_b > top_a:
                low_a = high_a = a
            result = self._meetings[a << _SHIFT | b] = self._meets(low_a, low_b) or self._meets(high_a, high_b)
        return result

    def _restrict(self, a: Cond, known: Cond) -> Cond:
        """Coudert and Madre's operator."""
        if a <= TRUE or not self._signatures[a] & self._signatures[known]:
            return a
        if a | 1 == known | 1:
            return int(a == known)
        result = self._restrictions.get((a, known))
        if result is None:
            self._fuel -= 1
            if self._fuel < 0:
                raise _TooTangled
            top, low, high = self._nodes[a]
            top_known, low_known, high_known = self._nodes[known]
            if top > top_known:
                result = self._node(top, self._restrict(low, known), self._restrict(high, known))
            elif top < top_known:
                result = self._restrict(a, self._both(low_known ^ 1, high_known ^ 1) ^ 1)
            elif not low_known or not high_known:
                result = self._restrict(low, low_known) if low_known else self._restrict(high, high_known)
            else:
                result = self._node(top, self._restrict(low, low_known), self._restrict(high, high_known))
            self._restrictions[a, known] = result
        return result

    def _fold_both(self, a: Cond, b: Cond) -> Cond:
        if (a, b) not in self._folded:
            self._folded[a, b] = self._fold(self._implied(a) | self._implied(b))
        return self._folded[a, b]

    def _fold_either(self, a: Cond, b: Cond) -> Cond:
        if (b, a) not in self._folded:
            self._folded[b, a] = self._fold(self._implied(a) & self._implied(b))
        return self._folded[b, a]

    def _fold(self, literals: Literals) -> Cond:
        if _clash(literals):
            return FALSE
        cond = TRUE
        for literal in sorted(_few(literals)):
            cond = self._node(literal >> 1, FALSE, cond) if literal & 1 else self._node(literal >> 1, cond, FALSE)
        return self._node(self._nodes[self._opaque()][0], FALSE, cond)

    def _opaque(self) -> Cond:
        self.folds += 1
        self.on_fold()
        return self.fresh(Variable("folded", ""))

    def _implied(self, a: Cond) -> Literals:
        known = self._literals
        for cond in self._bottom_up(a, known.__contains__):
            top, low, high = self._nodes[cond]
            known[cond] = known[low] & known[high] if low and high else _few(known[low or high] | {2 * top + (not low)})
        return known[a]

    def _support(self, a: Cond) -> int:
        known = self._supports
        for cond in self._bottom_up(a, known.__contains__):
            top, low, high = self._nodes[cond]
            known[cond] = known[low] | known[high] | 1 << top
        return known[a]

    def _bottom_up(self, a: Cond, is_done: Callable[[Cond], bool]) -> list[Cond]:
        found: set[Cond] = set()
        pending = [a]
        while pending:
            cond = pending.pop()
            if cond > TRUE and cond not in found and not is_done(cond):
                found.add(cond)
                pending += self._nodes[cond][1:]
        return sorted(found)  # a node is made after its children

    def _node(self, top: int, low: Cond, high: Cond) -> Cond:
        if low == high:
            return low
        flip = low & 1
        key = (top, low ^ flip, high ^ flip)
        node = self._unique.get(key)
        if node is None:
            node = self._unique[key] = len(self._nodes)
            self._nodes += key, (top, key[1] ^ 1, key[2] ^ 1)
            signature = self._signatures[low] | self._signatures[high] | 1 << top % _SIGNATURE_BITS
            self._signatures += signature, signature
            if node > self._next_squeeze:
                self._squeeze()
        return node ^ flip

    def _squeeze(self) -> None:
        """The larger the table, the sooner operations fold, which keeps a run's time and memory in bounds."""
        self._next_squeeze += LIMITS.condition_nodes
        self.work = max(self.work // 2, min(self.work, LIMITS.least_condition_work))
        self._forgotten += len(self._conjunctions) + len(self._meetings)
        self._literals = {TRUE: frozenset()}
        self._conjunctions.clear()
        self._meetings.clear()


def _clash(literals: Literals) -> bool:
    return any(literal ^ 1 in literals for literal in literals)


def _few(literals: Literals) -> Literals:
    """The oldest and the newest: the outermost tests, and the innermost."""
    if len(literals) <= _MOST_LITERALS:
        return literals
    ordered = sorted(literals)
    return frozenset(ordered[: _MOST_LITERALS // 2] + ordered[-_MOST_LITERALS // 2 :])


def _bits(mask: int) -> list[int]:
    return [position for position, bit in enumerate(reversed(bin(mask))) if bit == "1"]
