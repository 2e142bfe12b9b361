"""Takes a tensor's rows by index, which gives views that PyTorch lets one write to."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, need, quoted, require, shaped
from gradguard.fixes.names import binds, dotted, fresh, method, receiver


def by_index(case: Case) -> Iterator[Candidate]:
    """Iterating a tensor unbinds it. The rows stay views of it, so that the writes still reach the whole."""
    require(case.story.detail == "multi-view")
    place = need(case.story.cause).place
    file, statement = case.statement(place)
    loop = shaped(statement, ast.For)
    header, written = loop.iter, need(need(case.story.write).target).code.partition("[")[0].partition(".")[0]
    index, source, row = None, header, loop.target
    if method(header) in ("enumerate", "zip") and isinstance(header, ast.Call) and isinstance(row, ast.Tuple):
        sources = [None, *header.args] if method(header) == "enumerate" else header.args
        position = need(next((n for n, each in enumerate(row.elts) if dotted(each) == written), None))
        require(position < len(sources) and not any(isinstance(each, ast.Starred) for each in header.args))
        is_counted = method(header) == "enumerate" and len(header.args) == 1 and not header.keywords
        index, source, row = dotted(row.elts[0]) if is_counted else None, need(sources[position]), row.elts[position]
    unbinds_rows = method(source) == "unbind" and ast.unparse(source).endswith(("()", "(0)", "(dim=0)"))
    name = need(dotted(need(receiver(source)) if unbinds_rows else source))
    assigned = {dotted(t) for node in ast.walk(loop) if isinstance(node, ast.Assign) for t in node.targets}
    require(dotted(row) == written and name not in assigned | binds(ast.Expr(loop.target)))
    title, effect = f"Take the rows of {quoted(name)} by index", "Training is the same."
    counter = index or fresh(file, "index")
    if index or source is header:
        splices = [file.replace(loop.target, counter), file.replace(header, f"range(len({name}))")]
        yield Candidate(
            title, effect, [*splices, file.before(loop.body[0], [f"{written} = {name}[{counter}]"])], "exact"
        )
    else:
        rows = f"({name}[{counter}] for {counter} in range(len({name})))"
        yield Candidate(title, effect, [file.replace(source, rows)], "exact")
