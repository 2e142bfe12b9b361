"""Detaches what carries an old graph into a later iteration."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from gradguard.analysis.holders import Holder
from gradguard.fixes.candidate import Candidate, Case, Keeps, attempt, need, quoted, require
from gradguard.fixes.detaching import CONSTANT, detached, forms, kept_values, new_leaf
from gradguard.fixes.loops import Training, all_holders, field_of, for_each, holders_of, kept_in, state_names, training
from gradguard.fixes.names import can_rebind, dotted, reads
from gradguard.fixes.order import Order
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File, Function, NotApplicable, Splice

_TRUNCATED = "Its value still carries over, but gradients no longer flow back into earlier iterations."


def is_recurrent(case: Case) -> bool:
    """Whether the loop itself renews what is carried, as opposed to reusing something made before it."""
    with attempt:
        return training(case).runs(need(case.story.carry).spot)
    return False


def detach_between_passes(case: Case) -> Iterator[Candidate]:
    """After the backward, so that gradients still flow through every use within one iteration."""
    loop = training(case)
    home, statement = case.statement(need(case.story.carry).spot)
    kept = kept_in(statement, need(case.story.carry).name)
    for name in state_names(case, loop):
        if name.isidentifier() and not can_rebind(loop.file, name, loop.backward):
            continue
        title = f"Detach {quoted(name)} after each backward, so that gradients stop there"
        own = next((each for each in kept if field_of(each) == field_of(name)), None)
        for form in forms(case, loop.file, home if own else loop.file, own or name):
            yield _between(title, [*form.imports, loop.at_end([form.line(name)])], form.keeps)


def detach_in_holders(case: Case) -> Iterator[Candidate]:
    """For state that the loop has no name for in its text: in a layer of a container, or deep in an object."""
    loop, carry = training(case), need(case.story.carry)
    for spot in (carry.spot, *carry.others):
        with attempt:
            home, statement = case.statement(spot)
            for name in kept_in(statement, carry.name):
                holders = holders_of(case, loop, name) if field_of(name) != name else []
                holders = holders or [each for each in _parts_of(case, loop, name) if _is_mutable(home, each)]
                for form in forms(case, loop.file, home, name) if holders else ():
                    title = f"Detach {quoted(holders[0].expression)} after each backward, so that gradients stop there"
                    for choice in for_each(loop, holders, form.line):
                        yield _between(title, [*form.imports, loop.at_end(choice)], form.keeps)


def _parts_of(case: Case, loop: Training, name: str) -> list[Holder]:
    """The fields of a record that is carried whole."""
    return [each for each in all_holders(case, loop) if field_of(each.owner) == field_of(name)]


def _is_mutable(file: File, holder: Holder) -> bool:
    classes = (node for node in ast.walk(file.tree) if isinstance(node, ast.ClassDef))
    headers = [" ".join(map(ast.unparse, node.decorator_list)) for node in classes if node.name == holder.owner_class]
    return bool(headers) and "frozen" not in headers[0]


def detach_on_entry(case: Case) -> Iterator[Candidate]:
    """At the start of the method that renews the state. The proof shows whether that runs once for each backward."""
    carry = need(case.story.carry)
    file, statement = case.statement(carry.spot)
    method = file.scope(statement)
    if not isinstance(method, Function):
        raise NotApplicable
    for name in kept_in(statement, carry.name):
        require(name.startswith("self."))
        first = need(next((node for node in method.body if name in reads(node)), None))
        title = f"Detach {quoted(name)} at the start of each call, so that gradients stop there"
        for form in forms(case, file, file, name):
            yield _between(title, [*form.imports, file.before(first, [form.line(name)])], form.keeps)


def _between(title: str, splices: list[Splice], keeps: Keeps) -> Candidate:
    return Candidate(title, _TRUNCATED, splices, keeps, cuts="past", last_if_it_cuts=True)


def detach_where_kept(case: Case) -> Iterator[Candidate]:
    """A tensor on its way into the store, if there is one; else the store as a whole."""
    # What was made before the loop belongs to no one step, so no cut of it lies within the current one.
    keepers, is_shared = _keepers(case), need(case.story.carry).across_passes and not is_recurrent(case)
    for file, statement in keepers:
        for part in kept_values(case, file, statement):
            with attempt:
                title = f"Detach {quoted(file.code(part))} where it is kept, so that gradients stop there"
                candidate = _between(title, *detached(case, file, part))
                yield replace(candidate, effect=CONSTANT, cuts=None if is_shared else "past")
    for file, statement in keepers[:1]:
        for name in kept_in(statement, need(case.story.carry).name) if isinstance(statement, ast.Assign) else ():
            title = f"Detach {quoted(name)} where it is kept, so that gradients stop there"
            for form in forms(case, file, file, name):
                splices = [*form.imports, file.after(statement, [form.line(name)])]
                yield replace(_between(title, splices, form.keeps), effect=CONSTANT)


def detach_snapshot(case: Case) -> Iterator[Candidate]:
    """For what a network gave before a loop that runs that network itself: old probabilities, targets, labels.

    Computed again in the loop, it would no longer be the old result that the new one is compared with.
    """
    loop, carry = training(case), need(case.story.carry)
    inside = {dotted(node.func) for node in ast.walk(loop.loop) if isinstance(node, ast.Call)} - {None}
    file, statement = case.statement(carry.spot)
    require(file.scope(statement) is loop.file.scope(loop.loop))
    block = file.block(statement)
    sources = [statement, *(block[index] for index in Order(file, block, 0, 0).feeding(block.index(statement)))]
    callees = (dotted(node.func) for each in sources for node in ast.walk(each) if isinstance(node, ast.Call))
    libraries = {
        (it.asname or it.name).partition(".")[0] for it in ast.walk(loop.file.tree) if isinstance(it, ast.alias)
    }
    require(any(name and name.partition(".")[0] not in libraries for name in inside.intersection(callees)))
    for part in kept_values(case, file, statement):
        with attempt:
            title = f"Detach {quoted(file.code(part))}, so that it stays the network's earlier result"
            splices, keeps = detached(case, file, part)
            yield Candidate(title, CONSTANT, splices, keeps)


def detach_as_input(case: Case) -> Iterator[Candidate]:
    """For points at which a derivative is taken later."""
    home, _ = case.statement(need(case.story.carry).spot)
    is_asked = f"{need(case.story.carry).name}.grad" in reads(home.tree)
    require(is_asked or any(lesson.inputs for run in case.transcripts for lesson in run.lessons))
    for file, statement in _keepers(case):
        for part in kept_values(case, file, statement):
            with attempt:
                splices = new_leaf(file, part)
                title = f"Make {quoted(file.code(part))} a new leaf, so that gradients stop there"
                yield Candidate(title, "It can still be differentiated at.", splices, "updates", cuts="past")


def detach_where_used(case: Case) -> Iterator[Candidate]:
    file, node = case.expression(need(case.story.carry).operand)
    title = f"Detach {quoted(file.code(node))} in the later loss, so that gradients stop there"
    yield replace(_between(title, call_method(file, node, "detach"), "values"), effect=CONSTANT)


def _keepers(case: Case) -> list[tuple[File, ast.stmt]]:
    carry, keepers = need(case.story.carry), []
    for spot in (carry.spot, *carry.others):
        with attempt:
            keepers.append(case.statement(spot))
    return list(dict.fromkeys(keepers))
