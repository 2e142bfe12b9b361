"""Computes afresh, for each backward, a quantity that was derived from parameters once."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, attempt, need, quoted, require, shaped, stack
from gradguard.fixes.loops import training
from gradguard.fixes.names import assignments, binds, calls, can_rebind, dotted, method, reads
from gradguard.fixes.order import Order, forward_statements
from gradguard.fixes.syntax import File, Function

_OWN_GRAPH = "Each backward gets a graph of its own."


def into_loop(case: Case) -> Iterator[Candidate]:
    """For a tensor that is computed before the loop."""
    loop = training(case)
    file = loop.file
    require(not _builds_snapshot(case))
    for outer in reversed([*loop.file.loops(loop.backward)]):
        with attempt:
            block = file.block(outer)
            where = Order(file, block, block.index(outer), block.index(outer))
            statements = [block[index] for index in forward_statements(case, where)]
            require(not any(binds(node) & binds(outer) for node in statements))
            yield _recompute(file, statements, outer, loop.loop.body, "in each iteration")


def _builds_snapshot(case: Case) -> bool:
    """An object that copies the weights as they are would, built again, only ever hold the present ones."""
    for place in stack(need(case.story.save or case.story.carry).spot):
        with attempt:
            file, statement = case.statement(place)
            if getattr(scope := file.scope(statement), "name", "") == "__init__" and calls(scope, "clone", "deepcopy"):
                return True
    return False


def into_function(case: Case) -> Iterator[Candidate]:
    """For a variable that a closure, or a function that trains for one step, takes from the scope around it."""
    save = need(case.story.save or case.story.carry).spot
    for place in stack(need(case.story.backward).spot):
        with attempt:
            file, backward = case.statement(place)
            function = file.scope(backward)
            require(isinstance(function, Function) and not any(file.holds(function, each) for each in stack(save)))
            assert isinstance(function, Function)
            around = (file.statement(each) for each in stack(save) if each.path == file.path)
            first = need(next((node for node in around if _shares_names(file, node, function)), None))
            statements = _leading_to(file.block(first), first, reads(function))
            names = _names(statements) - {"self"}
            require(statements and not any(can_rebind(file, name, backward) for name in names))
            is_around = file.scope(first) is file.scope(function)
            require(is_around or not any(can_rebind(file, name, first) for name in names))
            yield _recompute(file, statements, function, function.body, f"in each call of {quoted(function.name)}")


def _shares_names(file: File, statement: ast.stmt, function: Function) -> bool:
    """Whether it stands in the scope around the function, or in another method of its class."""
    scope, around = file.scope(statement), file.scope(function)
    return scope is around or (isinstance(around, ast.ClassDef) and file.parent.get(scope) is around)


def _leading_to(block: list[ast.stmt], first: ast.stmt, needed: set[str]) -> list[ast.stmt]:
    """The assignments from `first` on that depend on it, and that the needed names depend on."""
    stale, dependent = binds(first), [first]
    for node in block[block.index(first) + 1 :]:
        if isinstance(node, ast.Assign) and reads(node) & stale and not calls(node, "backward", "step"):
            dependent.append(node)
            stale |= binds(node)
    chosen: list[ast.stmt] = []
    for node in reversed(dependent):
        if binds(node) & needed:
            chosen.insert(0, node)
            needed = needed | reads(node)
    return chosen


def _names(statements: list[ast.stmt]) -> set[str]:
    return {name for node in statements for name in reads(node) | binds(node) if name.isidentifier()}


def _recompute(file: File, statements: list[ast.stmt], user: ast.stmt, body: list[ast.stmt], when: str) -> Candidate:
    """They also stay where they are if other code reads what they make."""
    made = set().union(*map(binds, statements))
    started = set().union(*(binds(node) - reads(node) for node in statements))
    require(made <= started)  # else each pass would build on the one before
    scope = file.tree if any(name.startswith("self.") for name in made) else file.scope(statements[0])
    inside = {node for statement in [*statements, *body] for node in ast.walk(statement)}
    loads = (node for node in ast.walk(scope) if isinstance(getattr(node, "ctx", None), ast.Load))
    stays = any(node not in inside and dotted(node) in made for node in loads)
    # A variable that a loop sets outlives the loop, so only earlier readers need the old statement.
    if not isinstance(user, Function):
        loads = (node for node in ast.walk(scope) if isinstance(node, ast.expr) and node not in inside)
        stays = any(dotted(node) in made and statements[0].lineno < node.lineno < body[0].lineno for node in loads)
    first = next((index for index, node in enumerate(body) if reads(node) & made), 0)
    position = body[
        first - bool(first and isinstance(body[first - 1], ast.Expr) and calls(body[first - 1], "zero_grad"))
    ]
    removals = [] if stays else [file.remove(node) for node in statements]
    splices = [*removals, file.before(position, file.lines_of(statements, comments=not stays))]
    title = f"Compute {quoted(min(binds(statements[-1])))} {when}, from the current weights"
    return Candidate(title, _OWN_GRAPH, splices, "updates", moves=True)


def uncache(case: Case) -> Iterator[Candidate]:
    """For a cached property or method."""
    for place in stack(need(case.story.save or case.story.carry).spot):
        with attempt:
            file, statement = case.statement(place)
            for decorator in getattr(function := file.scope(statement), "decorator_list", []):
                name = method(decorator) or (dotted(decorator) or "").rpartition(".")[2]
                title = f"Compute {quoted(getattr(function, 'name', ''))} on each use, from the current weights"
                if name in ("cached_property", "lazy_property"):
                    yield Candidate(title, _OWN_GRAPH, [file.replace(decorator, "property")], "updates", moves=True)
                elif name in ("cache", "lru_cache"):
                    yield Candidate(title, _OWN_GRAPH, [file.remove_lines(decorator)], "updates", moves=True)


def name_parameter(case: Case) -> Iterator[Candidate]:
    """For `self.scale = nn.Parameter(start).exp()`: no optimizer has it yet, so a detach would seem harmless."""
    file, statement = case.statement(need(case.story.breach or case.story.carry).spot)
    require(calls(statement, "Parameter"))
    yield _as_property(case, file, shaped(statement, ast.Assign))


def as_property(case: Case) -> Iterator[Candidate]:
    """For `self.scale = self.log_scale.exp()` in a constructor."""
    carry = case.story.carry
    for place in dict.fromkeys([*stack(need(case.story.save or carry).spot), *(stack(carry.spot) if carry else ())]):
        with attempt:
            file, found = case.statement(place)
            yield _as_property(case, file, shaped(found, ast.Assign))


def _as_property(case: Case, file: File, statement: ast.Assign) -> Candidate:
    constructor = shaped(file.parent[statement], ast.FunctionDef)
    owner, name = shaped(file.parent[constructor], ast.ClassDef), need(dotted(statement.targets[0]))
    require(name.startswith("self.") and name[5:].isidentifier() and len(statement.targets) == 1)
    require(sum(len(assignments(node, name)) for node in owner.body) == 1)
    callers = {node.name for node in owner.body if isinstance(node, Function) and calls(node, constructor.name)}
    require(constructor.name == "__init__" or callers == {"__init__"})
    # The constructor's variables that hold part of the graph are computed in the property too.
    where = Order(file, constructor.body, 0, 0)
    earlier = (constructor.body[index] for index in where.feeding(constructor.body.index(statement)))
    steps = [node for node in earlier if isinstance(node, ast.Assign) and case.had_graph(file, node.value)]
    steps = [node for node in steps if isinstance(node.targets[0], ast.Name)]
    made, values = set().union(*map(binds, steps)), [node.value for node in [*steps, statement]]
    # A parameter that is made on the spot gets a name, and so reaches `parameters()` too.
    raw: dict[ast.expr, str] = {call: f"self.raw_{name[5:]}" for value in values for call in calls(value, "Parameter")}
    require(len(raw) < 2 and statement.value not in raw and not any(it in file.text for it in raw.values()))
    hidden = {node for call in raw for node in ast.walk(call)}
    uses = [node for value in values for node in ast.walk(value) if isinstance(node, ast.Name) and node not in hidden]
    free = sorted({node.id for node in uses if can_rebind(file, node.id, statement)} - made - {"self"})
    kept = [f"self.{each} = {each}" for each in free if not any(assignments(it, f"self.{each}") for it in owner.body)]
    kept += [f"{new} = {file.code(call)}" for call, new in raw.items()]
    given = (node.value for each in free for it in owner.body for node in assignments(it, f"self.{each}"))
    require(all(dotted(need(value)) in free for value in given) and name[5:] not in free)
    require(not any(node.name in free for node in owner.body if isinstance(node, Function)))
    renamed = raw | {node: f"self.{node.id}" for node in uses if node.id in free}
    starts = [*(f"{dotted(node.targets[0])} = " for node in steps), "return "]
    texts = (start + _with_parts(file, value, renamed) for start, value in zip(starts, values, strict=True))
    body = "\n".join(texts).replace("\n" + file.indent(statement), "\n").split("\n")
    lines = ["", "@property", f"def {name[5:]}(self):", *(file.indent_unit + line for line in body)]
    gone = file.replace(statement, f"\n{file.indent(statement)}".join(kept)) if kept else file.remove(statement)
    is_read = any(reads(node) & made for node in constructor.body if node not in [*steps, statement])
    splices = [*map(file.remove, [] if is_read else steps), gone, file.below(constructor, lines)]
    title = f"Make {quoted(name)} a property, which is computed from the current weights"
    return Candidate(title, _OWN_GRAPH, splices, "updates", moves=True)


def call_again(case: Case) -> Iterator[Candidate]:
    """For attributes that a method of their own derives, and that is called only once."""
    carry = need(case.story.carry)
    home, statement = case.statement(carry.spot)
    builder = shaped(home.scope(statement), ast.FunctionDef)
    require(isinstance(home.parent[builder], ast.ClassDef) and builder.name != "__init__")
    require(len(builder.args.args) - len(builder.args.defaults) == 1 and not builder.decorator_list)
    fields = {name[5:] for name in binds(builder) if name.startswith("self.")}
    for place in stack(need(carry.use)):
        with attempt:
            file, use = case.statement(place)
            scope, backward = file.scope(use), stack(need(case.story.backward).spot)
            require(scope is not builder)
            # In the function that trains, the call belongs inside the loop.
            loops = [loop for loop in file.loops(use) if any(file.holds(loop, each) for each in backward)]
            for first in loops[0].body if loops else shaped(scope, ast.FunctionDef).body:
                taken = (node for node in ast.walk(first) if isinstance(node, ast.Attribute) and node.attr in fields)
                if owner := next((dotted(node.value) for node in taken), None):
                    call = f"{owner}.{builder.name}()"
                    title = f"Call {quoted(call)} before each use, so that it sees the current weights"
                    yield Candidate(title, _OWN_GRAPH, [file.before(first, [call])], "updates", moves=True)
                    break


def _with_parts(file: File, value: ast.expr, parts: dict[ast.expr, str]) -> str:
    start, text = file.span(value)[0], file.code(value)
    inside = (
        (file.span(node), parts[node]) for node in ast.walk(value) if isinstance(node, ast.expr) and node in parts
    )
    for (first, last), new in sorted(inside, reverse=True):
        text = text[: first - start] + new + text[last - start :]
    return f"({text})" if "\n" in text else text
