"""The order of forwards, backwards and updates within one iteration."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from itertools import takewhile

from gradguard.fixes.candidate import Case, attempt, need, require, shaped, stack
from gradguard.fixes.names import (
    assignments,
    binds,
    calls,
    dotted,
    method,
    own_nodes,
    reads,
    receiver,
)
from gradguard.fixes.syntax import File, NotApplicable
from gradguard.libraries import priors
from gradguard.rules.story import Spot


@dataclass(frozen=True)
class Order:
    """The block that runs both the update (or the first backward) and, further down, the failing backward."""

    file: File
    block: list[ast.stmt]
    update: int
    backward: int

    def index(self, spot: Spot) -> int:
        """Of the statement that runs a spot, which may lie in a function that this block defines."""
        places = reversed(stack(spot))
        found = (i for place in places for i, node in enumerate(self.block) if self.file.holds(node, place))
        return need(next(found, None))

    def optimizers(self, case: Case, backward: int) -> list[str]:
        """Those that a backward is for: stepped before the next backward, or handed to the helper that runs it."""
        found = list(steps_after(case, self.file, self.block, backward).values())
        call = getattr(self.block[backward], "value", None)
        given = [*call.args, *(keyword.value for keyword in call.keywords)] if isinstance(call, ast.Call) else []
        found = found or [need(dotted(each)) for each in given if _is_optimizer(case, self.file, each)]
        require(found)
        return found

    def feeding(self, index: int) -> list[int]:
        """The earlier statements that one statement's values are computed from."""
        found: list[int] = []
        needed = reads(self.block[index])
        for earlier in range(index - 1, -1, -1):
            node = self.block[earlier]
            if binds(node) & needed:
                needed = (needed - binds(node) if isinstance(node, ast.Assign) else needed) | reads(node)
                found.insert(0, earlier)
        return found

    @property
    def first_backward(self) -> int | None:
        """The backward that the update is for."""
        return next((index for index in range(self.update, -1, -1) if calls(self.block[index], "backward")), None)


def order(case: Case) -> Order:
    story = case.story
    first = story.write.spot if story.write else need(story.freed_by).spot
    pairs = zip(reversed(stack(first)), reversed(stack(need(story.backward).spot)), strict=False)
    early, late = need(next(((a, b) for a, b in pairs if a != b), None))
    file, update = case.statement(early)
    require(late.path == early.path)
    for a in file.enclosing(update):
        block = file.block(a)
        for b in file.enclosing(file.statement(late)):
            if b in block:
                require(block.index(a) < block.index(b))
                return Order(file, block, block.index(a), block.index(b))
    raise NotApplicable


def order_before_return(case: Case) -> Order:
    """For a function that steps one network and returns another's loss. The `return` stands for the backward."""
    story = case.story
    for place in stack(story.write.spot if story.write else need(story.freed_by).spot):
        with attempt:
            file, statement = case.statement(place)
            body = shaped(file.scope(statement), ast.FunctionDef).body
            require(isinstance(body[-1], ast.Return))
            where = Order(file, body, body.index(file.enclosing(statement)[-1]), len(body) - 1)
            require(where.index(need(story.save or story.carry).spot) < where.update < where.backward)
            return where
    raise NotApplicable


def forward_statements(case: Case, where: Order) -> list[int]:
    """The statements before the update that lead from the save to the failing backward."""
    block, network = where.block, case.story.network
    feeding = where.feeding(where.backward)
    saving = where.index(need(case.story.save or case.story.carry).spot)
    require(saving in feeding and saving < where.update)
    chosen: list[int] = []
    stale: set[str] = set()
    for index in (index for index in feeding if index < where.update):
        node = block[index]
        runs_network = index > saving and network in reads(node) and not calls(node, "parameters", "named_parameters")
        if index == saving or runs_network or (reads(node) | binds(node)) & stale:
            chosen.append(index)
            stale |= binds(node)
    # A value that is built up must be started again too.
    for index in reversed(feeding):
        started = set().union(*(binds(block[i]) - reads(block[i]) for i in chosen))
        if index < chosen[-1] and index not in chosen and binds(block[index]) & (stale - started):
            chosen = sorted([*chosen, index])
    require(not any(calls(block[index], "backward", "step", "zero_grad") for index in chosen))
    return chosen


def stepped(statement: ast.stmt) -> str | None:
    """The optimizer in `optimizer.step()` or `scaler.step(optimizer)`."""
    return dotted(node) if (node := _stepped(statement)) else None


def _stepped(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and method(call) == "step":
        return call.args[0] if call.args else receiver(call)
    return None


def _is_optimizer(case: Case, file: File, node: ast.expr) -> bool:
    """By what the run showed. Of an unknown object, by its use, and then by its name."""
    seen, name = case.reads(file, node), dotted(node)
    if name is None or (seen and not case.was_unknown(file, node)):
        return any(read.was_optimizer for read in seen)
    return name in (dotted(receiver(call) or call) for call in calls(file.tree, "zero_grad")) or priors.is_optimizer(
        name
    )


def network_of(file: File, at: ast.stmt, optimizer: str) -> str | None:
    """The `net` in `optimizer = Adam(net.parameters())`, if that name holds at the given statement."""
    here = file.scope(at)
    scopes = [here, file.tree]
    if optimizer.startswith("self."):
        scopes = list(own_nodes(file.parent.get(here, here)))
    built = [(scope, node.value) for scope in dict.fromkeys(scopes) for node in assignments(scope, optimizer)]
    if len(built) != 1 or not isinstance(call := built[0][1], ast.Call):
        return None
    given = next(iter([*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "params")]), call)
    name = dotted(receiver(given) or call) if method(given) == "parameters" else None
    return name if name and (built[0][0] in (here, file.tree) or name.startswith("self.")) else None


def steps_after(case: Case, file: File, block: list[ast.stmt], backward: int) -> dict[int, str]:
    """The optimizers' steps up to the next backward. A scheduler has a `step` too."""
    later = takewhile(lambda index: not calls(block[index], "backward"), range(backward + 1, len(block)))
    steps = {index: node for index in later if (node := _stepped(block[index])) and _is_optimizer(case, file, node)}
    return {index: name for index, node in steps.items() if (name := dotted(node))}


def parameters_of(file: File, at: ast.stmt, optimizers: list[str]) -> str:
    """For `inputs=`, which refuses frozen parameters: they are filtered out if the file shows any sign of them."""
    networks = [network_of(file, at, optimizer) for optimizer in optimizers]
    if all(networks):
        listed = ", ".join(f"*{network}.parameters()" for network in networks)
        source = f"{networks[0]}.parameters()" if len(networks) == 1 else f"[{listed}]"
        if "requires_grad" in file.text:
            return f"[p for p in {source} if p.requires_grad]"
        return f"list({source})" if len(networks) == 1 else source
    groups = " + ".join(f"{optimizer}.param_groups" for optimizer in optimizers)
    return f'[p for group in {groups} for p in group["params"] if p.requires_grad]'
