"""The training loop around a backward, and what it calls the state that it carries."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from gradguard.fixes.candidate import Case, attempt, need, stack
from gradguard.fixes.names import (
    binds,
    dotted,
    method,
    reads,
    receiver,
    unindexed,
)
from gradguard.fixes.syntax import File, Loop, NotApplicable, Splice
from gradguard.rules.story import Spot


@dataclass(frozen=True)
class Training:
    """The innermost loop that runs the backward."""

    file: File
    loop: Loop
    backward: ast.stmt  # the statement of that function which runs it

    def runs(self, spot: Spot) -> bool:
        return any(self.file.holds(self.loop, place) for place in stack(spot))

    def at_end(self, lines: list[str]) -> Splice:
        """After the backward, and after whatever else its block does with this iteration's tensors."""
        statement = self.backward
        while isinstance(parent := self.file.parent[statement], ast.With):
            statement = parent
        block = self.file.block(statement)
        for later in block[block.index(statement) + 1 :]:
            if any(isinstance(node, ast.Continue | ast.Break | ast.Return) for node in ast.walk(later)):
                break
            statement = later
        return self.file.after(statement, lines)


def training(case: Case) -> Training:
    for place in stack(need(case.story.backward).spot):
        with attempt:
            file, statement = case.statement(place)
            if loops := file.loops(statement):
                return Training(file, loops[0], statement)
    raise NotApplicable


def state_names(case: Case, loop: Training) -> list[str]:
    """How the loop's own function can name what is carried."""
    carry = need(case.story.carry)
    names: list[str] = []
    for spot in (carry.spot, *carry.others):
        with attempt:
            file, statement = case.statement(spot)
            kept = kept_in(statement, carry.name)
            if file.path == loop.file.path and file.holds(loop.loop, spot.place):
                names += kept
            elif spot is carry.spot:
                owner = owner_name(case, loop)
                names += [owner + name[4:] for name in kept if owner and name.startswith("self.")]
                names += [
                    name for name in kept if name in reads(loop.file.scope(loop.backward)) and "self." not in name
                ]
    return list(dict.fromkeys(names))


def kept_in(statement: ast.stmt, name: str | None) -> list[str]:
    """What a statement keeps values in; only the one called `name`, if there is such a one."""
    names = sorted(binds(statement))
    whole = [dotted(unindexed(node)) for node in getattr(statement, "targets", []) if isinstance(node, ast.Subscript)]
    names = list(dict.fromkeys([*filter(None, whole), *names]))
    return [each for each in names if name and f".{each}".endswith(f".{name}")] or names


def owner_name(case: Case, loop: Training) -> str | None:
    """The loop's name for the `self` of the carrying statement: "model.encoder"."""
    places, owner = stack(need(case.story.carry).spot), "self"
    for inner, outer in zip(places, places[1:], strict=False):  # noqa: RUF007
        if loop.file.holds(loop.loop, inner) or not f"{owner}.".startswith("self."):
            return owner if loop.file.holds(loop.loop, inner) else None
        file, statement = case.statement(inner)
        callee = callee_name(case.call(outer)[1], getattr(file.scope(statement), "name", None))
        if callee is None:
            return None
        owner = callee + owner.removeprefix("self")
    return owner if loop.file.holds(loop.loop, places[-1]) else None


def callee_name(call: ast.Call, function: str | None) -> str | None:
    """The object that a call runs a method of."""
    return dotted(need(receiver(call)) if receiver(call) and method(call) in (function, "forward") else call.func)
