"""The training loop around a backward, and what it calls the state that it carries."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gradguard.analysis.holders import Holder
from gradguard.fixes.candidate import Case, attempt, need, stack
from gradguard.fixes.names import (
    binds,
    dotted,
    fresh,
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
        once = getattr(self.loop, "iter", None)
        places = (place for place in stack(spot) if not (once and self.file.holds(once, place)))
        return any(self.file.holds(self.loop, place) for place in places)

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
    if carry.name and carry.name.isidentifier() and carry.name in reads(loop.loop):
        names.insert(0, carry.name)  # a lambda may fill it, as a hook does
    return list(dict.fromkeys(names))


def all_holders(case: Case, loop: Training) -> list[Holder]:
    """Where the run saw graphs being kept at the end of an iteration."""
    runs, line = case.transcripts, (loop.file.path, loop.loop.lineno)
    return list(dict.fromkeys(each for run in runs for each in run.holders.get(line, ())))


def holders_of(case: Case, loop: Training, name: str) -> list[Holder]:
    return [each for each in all_holders(case, loop) if each.field == field_of(name)]


def for_each(loop: Training, holders: list[Holder], line: Callable[[str], str]) -> Iterator[list[str]]:
    """Code that treats each holder alike. The number of layers is a setting, so a loop over them comes first."""
    first, unit = holders[0], loop.file.indent_unit
    if len(holders) > 1 and {(each.field, each.owner_class) for each in holders} == {(first.field, first.owner_class)}:
        root = ".".join(first.owner.replace("[", ".").split(".")[: 1 + first.owner.startswith("self.")])
        part, is_named = fresh(loop.file, "module"), first.owner_class in reads(loop.file.tree)
        test = f"isinstance({part}, {first.owner_class})" if is_named else f'hasattr({part}, "{first.field}")'
        yield [f"for {part} in {root}.modules():", f"{unit}if {test}:", unit * 2 + line(f"{part}.{first.field}")]
    yield [line(each.expression) for each in holders]


def field_of(name: str) -> str:
    """Gives "state" for `self.state` and for `memory["state"]`."""
    return name.rstrip('"]').replace('["', ".").rpartition(".")[2]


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
