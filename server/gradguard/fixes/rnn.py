"""Takes `flatten_parameters()` out from between two uses of an RNN."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, need, require
from gradguard.fixes.names import binds, reads

_EFFECT = "Training is the same."


def hoist(case: Case) -> Iterator[Candidate]:
    file, statement = case.statement(need(case.story.write).spot)
    require(isinstance(statement, ast.Expr))
    earlier = (node for outer in file.enclosing(statement) for node in file.block(outer) if node.lineno < outer.lineno)
    if any(ast.dump(node) == ast.dump(statement) for node in earlier):
        yield Candidate("Remove the repeated `flatten_parameters()`", _EFFECT, [file.remove(statement, comments=False)])
    # A test around the call may be what makes it legal, so only loops are crossed.
    outermost = statement
    for outer in file.enclosing(statement)[1:]:
        if not isinstance(outer, ast.For | ast.While) or binds(outer) & reads(statement):
            break
        outermost = outer
    require(outermost is not statement)
    splices = [file.before(outermost, file.lines_of([statement])), file.remove(statement)]
    yield Candidate("Call `flatten_parameters()` once, before the loop", _EFFECT, splices, moves=True)
