"""Reorders the forwards, backwards and updates of one iteration."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, shaped, stack
from gradguard.fixes.carried import training
from gradguard.fixes.names import assignments, binds, calls, dotted, method, own_nodes, reads, receiver
from gradguard.fixes.rewrite import call_method, with_keyword
from gradguard.fixes.syntax import File, NotApplicable
from gradguard.rules.story import Spot

SHORT_FORWARD = 2  # statements
_OLD_WEIGHTS = "Both losses are measured at the old weights, and each trains only its own optimizer's parameters."


@dataclass(frozen=True)
class Order:
    """The block that runs both the update (or the first backward) and, further down, the failing backward."""

    file: File
    block: list[ast.stmt]
    update: int
    backward: int

    def index(self, spot: Spot) -> int:
        places = stack(spot)
        found = (i for i, node in enumerate(self.block) if any(self.file.holds(node, place) for place in places))
        return need(next(found, None))

    def next_step(self) -> tuple[int, str]:
        """The step that the failing backward is for, and its optimizer."""
        for index in range(self.backward, len(self.block)):
            if optimizer := _stepped(self.block[index]):
                return index, optimizer
        raise NotApplicable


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


def short_forward_again(case: Case) -> Iterator[Candidate]:
    where = order(case)
    statements = [where.block[index] for index in _forward(case, where)]
    if len(statements) <= SHORT_FORWARD and not any(hasattr(node, "body") for node in statements):
        yield from forward_again(case)


def forward_again(case: Case) -> Iterator[Candidate]:
    """Statements that only the later loss needs are moved; those that both need are repeated."""
    where = order(case)
    file, block, chosen = where.file, where.block, _forward(case, where)
    made = set().union(*(binds(block[index]) for index in chosen))
    position = next((i for i in range(where.update + 1, where.backward) if reads(block[i]) & made), where.backward)
    while position - 1 > where.update and calls(block[position - 1], "zero_grad"):
        position -= 1
    staying = [index for index in range(position) if index not in chosen]
    moved = []
    for index in reversed(chosen):
        later = [block[other] for other in staying if other > index]
        require(not any(binds(node) & (reads(block[index]) | made) for node in later))
        if any(reads(node) & binds(block[index]) for node in later):
            require(not calls(block[index], "append", "extend"))
            staying.append(index)
        else:
            moved.append(index)
    lines = [line for index in chosen for line in file.lines_of([block[index]], comments=index in moved)]
    splices = [*(file.remove(block[index]) for index in moved), file.before(block[position], lines)]
    name = quoted(min(binds(block[chosen[-1]])))
    if case.story.write:
        title = f"Compute {name} after the update, from the new weights"
        effect = "The later loss is measured at the updated weights."
    else:
        title, effect = f"Compute {name} again for the second backward", "Each backward gets a graph of its own."
    yield Candidate(title, effect, splices, "updates", moves=True)


def forward_in_loop(case: Case) -> Iterator[Candidate]:
    """For a tensor that is computed from parameters once, before the loop."""
    loop = training(case)
    file, outermost = loop.file, loop.file.loops(loop.backward)[-1]
    for outer in dict.fromkeys([loop.loop, outermost]):
        with attempt:
            block = file.block(outer)
            where = Order(file, block, block.index(outer), block.index(outer))
            statements = [block[index] for index in _forward(case, where)]
            require(not any(calls(node, "append", "extend") or binds(node) & binds(outer) for node in statements))
            made = set().union(*map(binds, statements))
            others = (node for node in block if node is not outer and node not in statements)
            keep = any(reads(node) & made for node in others) or made & reads(getattr(outer, "iter", outer.body[0]))
            removals = [] if keep else [file.remove(node) for node in statements]
            splices = [*removals, file.before(loop.loop.body[0], file.lines_of(statements, comments=not keep))]
            title = f"Compute {quoted(min(binds(statements[-1])))} in each iteration, from the current weights"
            yield Candidate(title, "Each backward gets a graph of its own.", splices, "updates", moves=True)


def head_again(case: Case) -> Iterator[Candidate]:
    """For a reused `score = critic(fake)` in the critic's loss: detaching `score` would stop the critic learning."""
    where = order(case)
    file, definition = where.file, _made_by_next_network(case, where)
    call = shaped(definition.value, ast.Call)
    start, end = file.span(definition)
    text = file.text[:end]
    for splice in reversed([splice for argument in call.args for splice in call_method(file, argument, "detach")]):
        text = text[: splice.start] + splice.text + text[splice.end :]
    lines = [line.removeprefix(file.indent(definition)) for line in text[start:].split("\n")]
    use = where.block[where.index(need(need(case.story.carry).use))]
    title = f"Run {quoted(file.code(call.func))} again on a detached input, so that only it is trained"
    yield Candidate(title, "The later loss no longer reaches the other network.", [file.before(use, lines)], "updates")


def trains_through_carry(case: Case) -> bool:
    """Whether the carried tensor comes from the very network that the failing backward is to train."""
    with attempt:
        return bool(_made_by_next_network(case, order(case)))
    return False


def swap_updates(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file, block = where.file, where.block
    optimizer, (last, other) = need(_stepped(block[where.update])), where.next_step()
    require(optimizer != other)
    first = need(next((i for i in range(where.update, -1, -1) if calls(block[i], "backward")), None))
    zeroed = bool(first and optimizer in _zeroed(block[first - 1]))
    group = block[first - zeroed : where.update + 1]
    between = block[where.update + 1 : last + 1]
    require(not any(binds(a) & reads(b) or binds(b) & reads(a) for a in group for b in between))
    require(not any(_stepped(node) for node in group[:-1]))
    # The other loss's backward now runs first, and leaves gradients on this network.
    lines = [""] + [f"{optimizer}.zero_grad()"] * (not zeroed) + file.lines_of(group)
    splices = [*map(file.remove, group), file.after(block[last], lines)]
    title = f"Update with {quoted(other)} first, so that both losses see the old weights"
    yield Candidate(title, _OLD_WEIGHTS, splices, "updates", moves=True)


def move_update(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file, block = where.file, where.block
    update, write = block[where.update], need(case.story.write)
    require(not calls(update, "backward"))
    moving, optimizer = [update], _stepped(update)
    splices, effect = [], "The loss is measured at the old weights, and the update comes after it."
    if optimizer:
        moving += [node for node in block[where.update + 1 : where.backward] if _zeroed(node) == {optimizer}]
        other = where.next_step()[1]
        require(other != optimizer)
        _, call = case.call(need(case.story.backward).spot)
        require(method(call) == "backward" and file.holds(block[where.backward], need(case.story.backward).spot.place))
        if not any(keyword.arg == "inputs" for keyword in call.keywords):
            splices.append(with_keyword(file, call, "inputs", _parameters(file, update, other)))
        effect = _OLD_WEIGHTS
    else:
        require(write.form != "step")
    require(not any(binds(node) & reads(update) for node in block[where.update + 1 : where.backward + 1]))
    splices += [*map(file.remove, moving), file.after(block[where.backward], file.lines_of(moving))]
    title = (
        f"Move {quoted(file.code(update).partition(chr(10))[0])} after the backward, which then sees the old weights"
    )
    yield Candidate(title, effect, splices, "updates", moves=True)


def limit_backward(case: Case) -> Iterator[Candidate]:
    """With `inputs=`, a backward skips the part of the graph that only leads to other parameters."""
    file, call = case.call(need(case.story.backward).spot)
    statement = file.statement(need(case.story.backward).spot.place)
    require(method(call) == "backward" and not any(keyword.arg == "inputs" for keyword in call.keywords))
    block = file.block(statement)
    steps = [name for node in block[block.index(statement) :] if (name := _stepped(node))]
    optimizer = need(next(iter(steps), None))
    splice = with_keyword(file, call, "inputs", _parameters(file, statement, optimizer))
    title = f"Limit the backward to the parameters of {quoted(optimizer)}"
    yield Candidate(title, "This loss no longer adds to the gradients of other parameters.", [splice], "values")


def retain_graph(case: Case) -> Iterator[Candidate]:
    """Only for two backwards in one iteration. With an update between them, the proof finds a stale graph."""
    where = order(case)
    require(not any(calls(node, "step") for node in where.block[where.update : where.backward]))
    file, call = case.call(need(case.story.freed_by).spot)
    title = "Keep the graph for the second backward, which adds to the gradients"
    effect = "Both losses' gradients are summed, and the graph lives longer."
    yield Candidate(title, effect, [with_keyword(file, call, "retain_graph", "True")], "values")


def drop_backward(case: Case) -> Iterator[Candidate]:
    where = order(case)
    file = where.file
    place = next(p for p in stack(need(case.story.backward).spot) if file.holds(where.block[where.backward], p))
    statement = shaped(file.statement(place), ast.Expr)
    require(method(statement.value) == "backward")
    require(not any(calls(node, "step", "zero_grad") for node in where.block[where.update : where.backward]))
    splice = file.remove(statement, comments=False)
    yield Candidate("Remove the second backward of the same loss", "Its gradient counts once.", [splice], "losses")


def _forward(case: Case, where: Order) -> list[int]:
    """The statements before the update that lead from the save to the failing backward."""
    block, network = where.block, case.story.network
    feeding: list[int] = []
    needed = reads(block[where.backward])
    for index in range(where.backward - 1, -1, -1):
        if binds(block[index]) & needed:
            if isinstance(block[index], ast.Assign):
                needed -= binds(block[index])
            needed |= reads(block[index])
            feeding.insert(0, index)
    saving = where.index(need(case.story.save).spot)
    require(saving in feeding and saving < where.update)
    chosen: list[int] = []
    stale: set[str] = set()
    for index in (index for index in feeding if index < where.update):
        node = block[index]
        if index == saving or (index > saving and network in reads(node)) or (reads(node) | binds(node)) & stale:
            chosen.append(index)
            stale |= binds(node)
    # A value that is built up must be started again too.
    for index in reversed(feeding):
        started = set().union(*(binds(block[i]) - reads(block[i]) for i in chosen))
        if index < chosen[-1] and index not in chosen and binds(block[index]) & (stale - started):
            chosen = sorted([*chosen, index])
    require(not any(calls(block[index], "backward", "step", "zero_grad") for index in chosen))
    return chosen


def _made_by_next_network(case: Case, where: Order) -> ast.Assign | ast.AnnAssign:
    _, operand = case.expression(need(case.story.carry).operand)
    file, late = where.file, where.block[where.backward]
    made = [node for node in assignments(file.scope(late), need(dotted(operand))) if node.lineno < late.lineno]
    definition = need(next(reversed(made), None))
    network = _network(file, late, where.next_step()[1])
    require(network and network in reads(definition))
    return definition


def _stepped(statement: ast.stmt) -> str | None:
    """The optimizer in `optimizer.step()` or `scaler.step(optimizer)`."""
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and method(call) == "step":
        return dotted(call.args[0] if call.args else receiver(call) or call)
    return None


def _zeroed(statement: ast.stmt) -> set[str | None]:
    simple = isinstance(statement, ast.Expr)
    return {dotted(receiver(call) or call) for call in calls(statement, "zero_grad") if simple}


def _network(file: File, at: ast.stmt, optimizer: str) -> str | None:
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


def _parameters(file: File, at: ast.stmt, optimizer: str) -> str:
    """`inputs=` refuses frozen parameters, so they are filtered out unless the file shows no sign of any."""
    network = _network(file, at, optimizer)
    if network and "requires_grad" not in file.text:
        return f"list({network}.parameters())"
    source = (
        f"p in {network}.parameters()" if network else f'group in {optimizer}.param_groups for p in group["params"]'
    )
    return f"[p for {source} if p.requires_grad]"
