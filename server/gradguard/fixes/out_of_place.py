"""Turns a write into the computation of a new tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gradguard.analysis.transcripts import Read, Span, span_of
from gradguard.fixes import copies, rewrite
from gradguard.fixes.callers import are_all_seen, definition_at
from gradguard.fixes.candidate import SAME_TRAINING, Candidate, Case, Family, attempt, need, quoted, require, shaped
from gradguard.fixes.names import can_rebind, dotted, method, read_later, receiver
from gradguard.fixes.syntax import File, Splice

# Operations whose twin without the `_` takes the same arguments and gives the same dtype.
KEEP_DTYPE = frozenset(
    """abs acos asin atan ceil celu cos cosh elu erf exp expm1 floor frac hardtanh index_add index_copy index_fill
    index_put index_reduce leaky_relu log log10 log1p log2 logit masked_fill masked_scatter nan_to_num neg reciprocal
    relu renorm round rsqrt scatter scatter_add scatter_reduce selu sigmoid sign sin sinh sqrt square squeeze t tan
    tanh threshold transpose tril triu trunc unsqueeze""".split()  # noqa: SIM905
)
# These twins take the widest dtype of their arguments.
PROMOTE = frozenset(
    """add addcdiv addcmul addmm baddbmm bitwise_and bitwise_or clamp clamp_max clamp_min clip div divide
    floor_divide fmod lerp mul multiply pow remainder sub subtract true_divide""".split()  # noqa: SIM905
)
_NARROW = frozenset({"int", "bool", "uint8", "int8", "int16", "int32", "int64"})  # never widen a float


def operator(case: Case) -> Iterator[Candidate]:
    write = need(case.story.write)
    require(write.form == "augmented" and not write.uncounted)
    file, found = case.statement(write.spot)
    statement = shaped(found, ast.AugAssign)
    # The target will be evaluated twice.
    require(not any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(statement.target)))
    _check_rebinding(case, file, statement.target, statement)
    splice = rewrite.out_of_place(file, statement, keep_dtype=_may_promote(case, file, [statement.value]))
    start, end = file.span(statement)
    text = file.text[start : splice.start] + splice.text + file.text[splice.end : end]
    yield Candidate(f"Compute a new tensor: {quoted(text)}", SAME_TRAINING, [splice])


def twin(case: Case) -> Iterator[Candidate]:
    """`x.relu_()` becomes `x = x.relu()`; without a twin, `x = x.clone().normal_()`."""
    write = need(case.story.write)
    require(write.form in ("method", "function") and not write.uncounted)
    file, call = case.call(write.spot)
    name = method(call)
    require(name.endswith("_") and isinstance(call.func, ast.Attribute))
    target = need(receiver(call) if write.form == "method" else next(iter(call.args), None))
    rebinding = _rebinding(case, file, call, target)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    is_plain = name[:-1] in KEEP_DTYPE or (name[:-1] in PROMOTE and not _may_promote(case, file, arguments))
    if is_plain and not _is_half(case):
        splice = file.replace(call.func, file.code(call.func)[:-1])
        yield Candidate(f"Use `{name[:-1]}` instead of `{name}`", SAME_TRAINING, [*rebinding, splice])
    else:
        splices = [*rebinding, *rewrite.call_method(file, target, "clone")]
        yield Candidate(f"Apply `{name}` to a copy of {quoted(file.code(target))}", SAME_TRAINING, splices)


def flag(case: Case) -> Iterator[Candidate]:
    """The keyword of this one layer or call comes first: the `True` behind it may serve others too."""
    write = need(case.story.write)
    require(write.form == "flag")
    rebinding: list[Splice] = []
    with attempt:
        file, call = case.call(write.spot)
        rebinding = _rebinding(case, file, call, need(next(iter(call.args), None)))
    layer = quoted(write.operation)
    with attempt:
        file, call = case.call(write.builder or write.spot)
        require(any(keyword.arg == "inplace" for keyword in call.keywords))
        splice = rewrite.with_keyword(file, call, "inplace", "False")
        yield Candidate(f"Set `inplace=False` for {layer}", SAME_TRAINING, [*rebinding, splice])
    file, value = case.expression(write.flag)
    require(isinstance(value, ast.Constant) and value.value is True)
    title = f"Turn off in-place for {layer} where it is set, at {file.path.name} line {value.lineno}"
    yield Candidate(title, SAME_TRAINING, [*rebinding, file.replace(value, "False")])


def out_keyword(case: Case) -> Iterator[Candidate]:
    write = need(case.story.write)
    file, call = case.call(write.spot)
    target = need(next((keyword.value for keyword in call.keywords if keyword.arg == "out"), None))
    dropped, start = rewrite.without_keyword(file, call, "out"), file.span(call)[0]
    title = "Drop `out=` and use the result"
    if isinstance(file.parent[call], ast.Expr) and isinstance(target, ast.Subscript | ast.Tuple):
        yield Candidate(title, SAME_TRAINING, [file.insert(start, f"{file.code(target)} = "), dropped])
        return
    cast = []
    if _may_promote(case, file, call.args, exact=True):
        cast = [file.insert(file.span(call)[1], f".to({need(dotted(target))}.dtype)")]
    yield Candidate(title, SAME_TRAINING, [*_rebinding(case, file, call, target), dropped, *cast])


def masked_fill(case: Case) -> Iterator[Candidate]:
    """Only for a mask made from the tensor itself: an index fits the first axes, and `masked_fill` the last."""
    write = need(case.story.write)
    require(write.form == "item")
    file, found = case.statement(write.spot)
    statement = shaped(found, ast.Assign)
    require(len(statement.targets) == 1 and _is_number(statement.value) and "#" not in file.code(statement))
    target = shaped(statement.targets[0], ast.Subscript)
    tensor, mask = shaped(target.value, ast.Name), target.slice
    if isinstance(mask, ast.Compare):
        require(dotted(mask.left) == tensor.id)
    else:
        require(method(mask) in ("isnan", "isinf"))
        require(tensor.id in map(dotted, [need(receiver(mask)), *shaped(mask, ast.Call).args]))
    _check_rebinding(case, file, tensor, statement)
    text = f"{tensor.id} = {tensor.id}.masked_fill({file.code(mask)}, {file.code(statement.value)})"
    yield Candidate("Use `masked_fill` instead of the assignment", SAME_TRAINING, [file.replace(statement, text)])


OUT_OF_PLACE: list[Family] = [operator, twin, flag, out_keyword, masked_fill]


def unseen_write(case: Case) -> Iterator[Candidate]:
    """Out of place although something else reads the written memory: the last resort, as its values change."""
    effect = "Code that reads the same memory afterwards may compute something else."
    return _changing_values(case, "other names for the tensor keep its old values", effect)


def spare_parameter(case: Case) -> Iterator[Candidate]:
    """For a variable that holds a parameter, or a view of one, on its way through a computation."""
    require(case.origin == "parameter")
    shaped(case.expression(need(case.story.write).target)[1], ast.Name)
    as_plain_tensor = replace(case, story=replace(case.story, aliases=()))
    effect = "Only the optimizer changes the parameter, and gradients reach it through the new tensor."
    return _changing_values(as_plain_tensor, "the parameter stays as it is", effect)


def _changing_values(case: Case, outcome: str, effect: str) -> Iterator[Candidate]:
    for family in [*OUT_OF_PLACE, copies.at_write]:
        with attempt:
            for candidate in family(case):
                yield replace(candidate, title=f"{candidate.title}, so that {outcome}", effect=effect, keeps="leaves")


def _rebinding(case: Case, file: File, call: ast.expr, target: ast.expr) -> list[Splice]:
    """The `x = ` that a call needs if nothing uses its result."""
    while isinstance(parent := file.parent[call], ast.Attribute) and parent.attr.endswith("_"):
        call = shaped(file.parent[parent], ast.Call)
    while method(target).endswith("_"):
        target = need(receiver(target))
    if not isinstance(parent, ast.Expr):
        require(case.origin not in ("parameter", "buffer"))
        return []
    name = need(dotted(target))
    _check_rebinding(case, file, target, parent)
    if not isinstance(target, ast.Name):
        # A property, a tuple's item or a NamedTuple's field cannot be assigned.
        stores = (node for node in ast.walk(file.tree) if isinstance(getattr(node, "ctx", None), ast.Store))
        require(case.origin == "buffer" or name in map(dotted, stores))
    return [file.insert(file.span(parent)[0], f"{file.code(target)} = ")]


def _check_rebinding(case: Case, file: File, target: ast.expr, statement: ast.stmt) -> None:
    """A parameter must stay the object that its optimizer holds, and a buffer must stay on its module."""
    require(case.origin != "parameter")
    if isinstance(target, ast.Name):
        require(case.origin != "buffer")
        require(can_rebind(file, target.id, statement) and read_later(file, target.id, statement))
    else:
        require(getattr(target, "attr", None) not in ("data", "T", "mT"))


def _may_promote(case: Case, file: File, operands: list[ast.expr], *, exact: bool = False) -> bool:
    """Whether, for some caller, the out-of-place form may have another dtype than the tensor that is written."""
    for targets, reads in _dtypes(case):
        for operand in operands:
            given = reads.get(span_of(operand), Read()).dtypes
            if not exact and targets.isdisjoint(_NARROW):
                given -= _NARROW
            if given and (len(given | targets) > 1 or "unknown" in given):
                return True
    return False


def _is_half(case: Case) -> bool:
    """Autocast widens some operations, but never their in-place forms."""
    return any(targets & {"float16", "bfloat16"} for targets, _ in _dtypes(case))


def _dtypes(case: Case) -> Iterator[tuple[frozenset[str | None], Mapping[Span, Read]]]:
    """For each run that reaches the write: the dtypes of its targets, and what the file's expressions gave."""
    place = need(case.story.write).spot.place
    trial, definition = case.trial(place.path, ()), definition_at(case.draft.read(place.path), place.line)
    runs = [*case.witness.runs.values(), *trial.runs.values()]
    if definition and not are_all_seen(case.draft, trial, definition):
        runs += case.trial(place.path, (definition.entry,)).runs.values()
    for run in runs:
        if targets := run.transcript.written.get((place.path, place.line)):
            yield targets, run.transcript.reads.get(place.path, {})


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_number(node.operand)
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.Call) and dotted(node.func) == "float" and all(map(_is_number, node.args))
    )
